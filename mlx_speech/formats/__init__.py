"""Private: transcripts as text, subtitles, tables and JSON."""
