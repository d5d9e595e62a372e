//! Loading something again with one request at a time, however often it changes meanwhile.

#[derive(Default, PartialEq)]
pub enum Reload {
    #[default]
    Done,
    Asked,
    /// It has changed since it was asked for.
    Outdated,
}

impl Reload {
    /// Returns whether to ask now.
    pub fn begin(&mut self) -> bool {
        let is_free = *self == Self::Done;
        *self = if is_free { Self::Asked } else { Self::Outdated };
        is_free
    }

    /// Returns whether to begin again.
    pub fn end(&mut self) -> bool {
        std::mem::take(self) == Self::Outdated
    }
}
