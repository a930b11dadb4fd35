"""The MoldUDP64 stream, beside Nassau."""
