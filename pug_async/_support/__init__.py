"""Small pieces that several packages share. Nothing here knows about events."""
