"""Suite -> keyed fits -> jobs. Nothing here trains or stores."""
