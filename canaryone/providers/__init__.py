"""Routes as data, prices and catalogs."""
