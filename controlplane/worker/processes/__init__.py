"""Starting, finding and killing the processes of an attempt."""
