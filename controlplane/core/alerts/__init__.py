"""The events that notifications report, their wording, and which of them are sent or only counted."""
