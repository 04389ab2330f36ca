"""Private: exporting to, lifting from and comparing with Core ML."""
