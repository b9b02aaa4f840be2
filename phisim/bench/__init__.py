"""`phisim bench`: phisim beside whichever peers are installed, in one run."""
