"""Reading samples again once they are counted, to show where they are wrong."""
