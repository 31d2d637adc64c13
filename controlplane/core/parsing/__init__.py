"""Reading what people type: values, units, names and patterns, and the errors that name what is wrong."""
