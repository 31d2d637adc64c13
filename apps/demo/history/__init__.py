"""A made-up day before the demo's first start, so that its charts and suggestions have something to show."""
