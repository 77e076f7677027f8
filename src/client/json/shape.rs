//! A serializer that writes nothing, and reports the shape of each part of a value.

use std::{any::type_name, hash::Hash};

use ahash::RandomState;
use serde::{
    Serialize,
    ser::{self, Error as _},
};
use serde_json::Error;

/// serde_json reads no deeper.
const MAX_DEPTH: u8 = 127;
/// serde_json gives a meaning of its own to names and keys that start with this.
const RESERVED: &str = "$serde_json::";
const HASHER: RandomState = RandomState::with_seeds(
    0x243f_6a88_85a3_08d3,
    0x1319_8a2e_0370_7344,
    0xa409_3822_299f_31d0,
    0x082e_fa98_ec4e_6c89,
);

/// What a part of a value is, without its content.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Covers the value's type, the fields and variants that lead to the part, its serde type, and
    /// an integer's sign and width.
    pub(super) hash: u64,
    /// Whether the content matters too, as the keys of a flattened struct do.
    pub(super) opaque: bool,
}

/// Visits each part of `value`. Fails for what JSON can never hold.
pub(super) fn for_each_shape<T: Serialize>(
    value: &T,
    mut visit: impl FnMut(Shape),
) -> Result<(), String> {
    let path = HASHER.hash_one(type_name::<T>());
    value.serialize(Walk { visit: &mut visit, path, depth: 0 }).map_err(|error| error.to_string())
}

struct Walk<'a, V> {
    visit: &'a mut V,
    path: u64,
    depth: u8,
}

impl<V: FnMut(Shape)> Walk<'_, V> {
    fn child(&mut self, step: impl Hash) -> Walk<'_, V> {
        Walk { visit: self.visit, path: HASHER.hash_one((self.path, step)), depth: self.depth }
    }

    fn leaf(mut self, kind: impl Hash, opaque: bool) -> Result<(), Error> {
        let hash = self.child(kind).path;
        (self.visit)(Shape { hash, opaque });
        Ok(())
    }

    /// Enters an array or an object.
    fn open(mut self, kind: impl Hash, opaque: bool) -> Result<Self, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::custom(format_args!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.path = self.child(kind).path;
        (self.visit)(Shape { hash: self.path, opaque });
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn float(self, kind: &str, finite: bool) -> Result<(), Error> {
        if !finite {
            return Err(Error::custom("JSON has no NaN or infinity"));
        }
        self.leaf(kind, false)
    }

    /// Visits the next field of a tuple, whose position is part of its path.
    fn positional(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.path = self.child("next").path;
        value.serialize(self.child("field"))
    }
}

macro_rules! integers {
    ($($method:ident $type:ty),*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            // An untagged enum picks the first variant that is wide enough.
            self.leaf((stringify!($type), value.leading_zeros(), value.leading_ones()), false)
        }
    )*};
}

impl<V: FnMut(Shape)> ser::Serializer for Walk<'_, V> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    integers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    integers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    integers!(serialize_i128 i128, serialize_u128 u128);

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.leaf(("bool", value), false)
    }

    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        self.float("f32", value.is_finite())
    }

    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        self.float("f64", value.is_finite())
    }

    fn serialize_char(self, _: char) -> Result<(), Error> {
        self.leaf("char", false)
    }

    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.leaf(("str", value.len().min(2)), value.starts_with(RESERVED))
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        self.leaf(("bytes", value.is_empty()), false)
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.leaf("none", false)
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result<(), Error> {
        value.serialize(self.child("some"))
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.leaf("unit", false)
    }

    fn serialize_unit_struct(self, name: &str) -> Result<(), Error> {
        self.leaf(("unit", name), false)
    }

    fn serialize_unit_variant(self, name: &str, index: u32, _: &str) -> Result<(), Error> {
        self.leaf((name, index), false)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        mut self,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.child(name))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        index: u32,
        _: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.open((name, index), false)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.open("seq", false)
    }

    fn serialize_tuple(self, len: usize) -> Result<Self, Error> {
        self.open(("tuple", len), false)
    }

    fn serialize_tuple_struct(self, name: &str, len: usize) -> Result<Self, Error> {
        self.open((name, len), false)
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        index: u32,
        _: &str,
        len: usize,
    ) -> Result<Self, Error> {
        self.open((name, index), false)?.serialize_tuple(len)
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self, Error> {
        // A struct with a flattened field is a map of unknown length.
        self.open("map", len.is_none())
    }

    fn serialize_struct(self, name: &str, len: usize) -> Result<Self, Error> {
        self.open((name, len), name.starts_with(RESERVED))
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        index: u32,
        variant: &str,
        len: usize,
    ) -> Result<Self, Error> {
        self.open((name, index), false)?.open((variant, len), false)
    }
}

/// Implements one of serde's traits for the inside of an array or an object.
macro_rules! compound {
    ($trait:ident { $($methods:tt)* }) => {
        impl<V: FnMut(Shape)> ser::$trait for Walk<'_, V> {
            type Ok = ();
            type Error = Error;

            $($methods)*

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    };
    (positional $trait:ident $method:ident) => {
        compound!($trait {
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.positional(value)
            }
        });
    };
    (named $trait:ident) => {
        compound!($trait {
            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
                value.serialize(self.child(name))
            }

            fn skip_field(&mut self, name: &str) -> Result<(), Error> {
                self.child(name).leaf("skipped", false)
            }
        });
    };
}

compound!(positional SerializeTuple serialize_element);
compound!(positional SerializeTupleStruct serialize_field);
compound!(positional SerializeTupleVariant serialize_field);
compound!(named SerializeStruct);
compound!(named SerializeStructVariant);
compound!(SerializeSeq {
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(self.child("item"))
    }
});
compound!(SerializeMap {
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        key.serialize(self.child("key"))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(self.child("value"))
    }
});
