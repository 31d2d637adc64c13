"""What all REST routes share: parsing, errors, paging, the schema and the URLs."""
