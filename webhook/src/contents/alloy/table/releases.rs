//! Sets of the releases that a table knows.

use std::ops::{BitAnd, BitOr, Sub};

/// The most releases that a table can describe.
pub(crate) const MAX_RELEASES: usize = u64::BITS as usize;

/// Some of a table's releases, by their index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Releases(u64);

impl Releases {
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn only(index: usize) -> Self {
        Self(1 << index)
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self & other == other
    }

    pub(crate) fn oldest(self) -> Option<usize> {
        (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)
    }

    pub(crate) fn newest(self) -> Option<usize> {
        self.0.checked_ilog2().map(|index| index as usize)
    }
}

impl BitAnd for Releases {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Releases {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Releases {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Self> for Releases {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, Self::bitor)
    }
}
