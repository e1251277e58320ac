"""One reader for each format and for each vendor's layout. Each returns curves as the file holds them."""
