"""What commands print: the streams, and the wording that several of them share."""
