-- What every Lua that Wireshark has shipped with provides.
std = "min"
max_line_length = 100
read_globals = {
  "DESEGMENT_ONE_MORE_SEGMENT", "DissectorTable", "ENC_UTF_8", "Proto", "ProtoExpert", "ProtoField",
  "UInt64", "base", "expert",
}
