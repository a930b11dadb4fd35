-- What every Lua that Wireshark has shipped with provides.
std = "min"
max_line_length = 100
read_globals = {
  "DissectorTable", "ENC_UTF_8", "Proto", "ProtoExpert", "ProtoField", "UInt64", "base", "expert",
}
