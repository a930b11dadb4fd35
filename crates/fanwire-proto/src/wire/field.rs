//! The encodings of single values (wire format, "Fields").

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId, SubscriptionId, TopicId, Version};

/// Bytes that break the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// Counts stay below this, so that no sum of two overflows.
pub const COUNT_LIMIT: u64 = 1 << 62;

#[inline]
pub(super) fn require(condition: bool) -> Result<(), Malformed> {
    if condition { Ok(()) } else { Err(Malformed) }
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..len).ok_or(Malformed)
}

// Hidden, so that the documentation of the public `NodeId` does not list it.
#[doc(hidden)]
pub trait Field<'a>: Sized {
    /// Reads a value from the front of `input`, and leaves the rest there.
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed>;
    fn write(&self, out: &mut Vec<u8>);
}

#[inline(always)]
pub fn read<'a, F: Field<'a>>(input: &mut &'a [u8]) -> Result<F, Malformed> {
    F::read(input)
}

macro_rules! little_endian {
    ($($int:ty),+) => {$(
        impl Field<'_> for $int {
            #[inline(always)]
            fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
                read(input).map(Self::from_le_bytes)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }
    )+};
}
little_endian!(u8, u16, u32, u64);

impl<const N: usize> Field<'_> for [u8; N] {
    #[inline]
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (bytes, rest) = input.split_first_chunk().ok_or(Malformed)?;
        *input = rest;
        Ok(*bytes)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

/// A count in LEB128.
#[derive(Clone, Copy, Debug)]
pub struct Varint(pub u64);

impl Field<'_> for Varint {
    #[inline(always)]
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte: u8 = read(input)?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return require(value < COUNT_LIMIT).map(|()| Self(value));
            }
        }
        Err(Malformed)
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let mut value = self.0;
        while value >= 0x80 {
            out.push(value as u8 | 0x80);
            value >>= 7;
        }
        out.push(value as u8);
    }
}

#[inline(always)]
pub fn read_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    Varint::read(input).map(|varint| varint.0)
}

/// A packet number, which is fixed in size so that it can be found without parsing.
#[inline]
pub(super) fn read_number(input: &mut &[u8]) -> Result<u64, Malformed> {
    let number: u64 = read(input)?;
    require(number < COUNT_LIMIT).map(|()| number)
}

/// Implements `Field` for a type by way of another that has it.
macro_rules! field_as {
    ($($type:ty as $raw:ty: $from_raw:expr, $to_raw:expr;)+) => {$(
        impl Field<'_> for $type {
            #[inline(always)]
            fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
                let from_raw: fn($raw) -> Option<Self> = $from_raw;
                from_raw(read(input)?).ok_or(Malformed)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                let to_raw: fn(Self) -> $raw = $to_raw;
                to_raw(*self).write(out);
            }
        }
    )+};
}

field_as! {
    NodeId as u64: |raw| Some(raw.into()), |id| id.into();
    LaneId as u32: |raw| Some(LaneId(raw)), |id| id.0;
    SessionId as u32: |raw| Some(SessionId(raw)), |id| id.0;
    SubscriptionId as Varint: |raw| Some(SubscriptionId(raw.0)), |id| Varint(id.0);
    TopicId as Varint: |raw| raw.0.try_into().ok().map(TopicId), |id| Varint(id.0.into());
    Version as Varint: |raw| Some(Version(raw.0)), |version| Varint(version.0);
    BarrierId as Varint: |raw| Some(BarrierId(raw.0)), |barrier| Varint(barrier.0);
    Duration as Varint:
        |raw| Some(Duration::from_micros(raw.0)),
        |time| Varint(time.as_micros().min(u128::from(COUNT_LIMIT - 1)) as u64);
}

impl<'a> Field<'a> for &'a str {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let len: u8 = read(input)?;
        str::from_utf8(take(input, len.into())?).map_err(|_| Malformed)
    }

    fn write(&self, out: &mut Vec<u8>) {
        debug_assert!(self.len() <= usize::from(u8::MAX));
        out.push(self.len() as u8);
        out.extend_from_slice(self.as_bytes());
    }
}

impl Field<'_> for IpAddr {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        match read(input)? {
            4u8 => read::<[u8; 4]>(input).map(Self::from),
            6 => read::<[u8; 16]>(input).map(Self::from),
            _ => Err(Malformed),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::V4(address) => out.extend([4].into_iter().chain(address.octets())),
            Self::V6(address) => out.extend([6].into_iter().chain(address.octets())),
        }
    }
}

/// A multicast group and port, or family 0 for none.
impl Field<'_> for Option<SocketAddr> {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        if input.first() == Some(&0) {
            return take(input, 1).map(|_| None);
        }
        let group: SocketAddr = read(input)?;
        require(group.ip().is_multicast() && group.port() != 0).map(|()| Some(group))
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            None => out.push(0),
            Some(group) => group.write(out),
        }
    }
}

impl Field<'_> for SocketAddr {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self::new(read(input)?, read(input)?))
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.ip().write(out);
        self.port().write(out);
    }
}

/// A transport of a later release reads as `auto`; its node then declines what it cannot use.
impl Field<'_> for Option<Transport> {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        use Transport::{Multicast, Shm, Tcp, Unicast};
        let code: u8 = read(input)?;
        Ok([Multicast, Unicast, Tcp, Shm].into_iter().find(|known| *known as u8 == code))
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.map_or(0, |transport| transport as u8));
    }
}

/// A byte of flags, the first in the lowest bit. Bits beyond `N` are ignored.
#[derive(Clone, Copy, Debug)]
pub struct Flags<const N: usize>(pub [bool; N]);

impl<const N: usize> Field<'_> for Flags<N> {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let bits: u8 = read(input)?;
        Ok(Self(std::array::from_fn(|bit| bits >> bit & 1 == 1)))
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.0.iter().rev().fold(0, |bits, &set| bits << 1 | u8::from(set)));
    }
}

/// Writes each of the fields in turn.
#[macro_export]
macro_rules! put {
    ($out:expr; $($field:expr),+ $(,)?) => {{ $($field.write($out);)+ }};
}
pub use put;
