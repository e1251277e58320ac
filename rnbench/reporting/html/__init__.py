"""Pages that work offline, and figures. `report/` holds the report's own sections; the rest serves any page."""
