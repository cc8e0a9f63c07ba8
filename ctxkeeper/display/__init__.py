"""What the commands share to show text and figures, in a terminal or on a page."""
