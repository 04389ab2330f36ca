"""Private: every rule about text: words, sentence ends, scripts and widths."""
