//! What a network card says of itself.
