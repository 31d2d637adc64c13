"""Changes of policy that recorded history supports."""
