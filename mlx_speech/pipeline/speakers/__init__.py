"""Who said what: turns from voices or channels, and the words that fall in them."""
