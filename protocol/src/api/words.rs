//! Enums whose variants are words.

/// Declares enums whose variants are words on the wire, on a command line and on a screen. They are read in any case.
macro_rules! words {
    ($($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal $(or $alias:literal)?,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::api::BadValue;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                $(if [$word $(, $alias)?].iter().any(|known| known.eq_ignore_ascii_case(word)) {
                    return Ok(Self::$variant);
                })*
                Err($crate::api::BadValue::not_one_of(Self::WORDS))
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
                let word = <String as serde::Deserialize>::deserialize(field)?;
                word.parse().map_err(|_| serde::de::Error::unknown_variant(&word, Self::WORDS))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    )*};
}
pub(super) use words;
