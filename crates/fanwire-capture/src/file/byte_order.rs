//! Numbers in a capture file, which has the byte order of the host that wrote it.

#[derive(Clone, Copy, Debug)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

/// Each method panics unless `bytes` holds the whole number.
impl ByteOrder {
    pub const BOTH: [Self; 2] = [Self::Little, Self::Big];

    pub fn u16_at(self, bytes: &[u8], at: usize) -> u16 {
        u16::from_le_bytes(self.little_endian(bytes, at))
    }

    #[inline]
    pub fn u32_at(self, bytes: &[u8], at: usize) -> u32 {
        u32::from_le_bytes(self.little_endian(bytes, at))
    }

    pub fn u64_at(self, bytes: &[u8], at: usize) -> u64 {
        u64::from_le_bytes(self.little_endian(bytes, at))
    }

    #[inline]
    fn little_endian<const N: usize>(self, bytes: &[u8], at: usize) -> [u8; N] {
        let mut number = [0; N];
        number.copy_from_slice(&bytes[at..at + N]);
        if let Self::Big = self {
            number.reverse();
        }
        number
    }
}
