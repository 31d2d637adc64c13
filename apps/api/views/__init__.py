"""The REST API's views. They parse, call a service or a query, and serialize."""
