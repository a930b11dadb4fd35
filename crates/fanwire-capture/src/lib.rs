//! Reads packet captures and explains their TCP, MoldUDP64 and Fanwire traffic.
