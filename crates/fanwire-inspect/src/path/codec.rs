//! Records of fixed size, laid out field after field in big-endian order.

pub(super) trait Field: Sized {
    /// The bytes that the field takes in a datagram.
    const SIZE: usize;

    fn write(&self, out: &mut Vec<u8>);

    /// Takes the field off the front of `bytes`. `None` if there are too few bytes.
    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! integer_fields {
    ($($integer:ty),+) => {$(
        impl Field for $integer {
            const SIZE: usize = size_of::<Self>();

            fn write(&self, out: &mut Vec<u8>) {
                out.extend(self.to_be_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                bytes.split_off(..Self::SIZE)?.try_into().ok().map(Self::from_be_bytes)
            }
        }
    )+};
}

integer_fields!(u8, u16, u32, u64);

impl<T: Field + Copy + Default, const N: usize> Field for [T; N] {
    const SIZE: usize = N * T::SIZE;

    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::read(bytes)?;
        }
        Some(items)
    }
}

/// Declares a struct, and implements [`Field`] for it in the order of its fields.
macro_rules! record {
    (
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl Field for $name {
            const SIZE: usize = 0 $(+ <$type>::SIZE)+;

            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)+
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::read(bytes)?,)+ })
            }
        }
    };
}
pub(super) use record;
