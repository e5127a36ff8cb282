//! Applies the differences of a partial update to a document.
//!
//! A difference is an operation, a path, and for all but a removal a binary document.

use std::borrow::Cow;

use nom::Parser;
use nom::combinator::cond;
use nom::number::complete::u8 as byte;

use super::MAX_DEPTH;
use super::binary::Stored;
use super::path::{self, Leg};
use crate::parse::counted;

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// A document in which only the containers on a changed path are unpacked.
pub(super) enum Node<'a> {
    Stored(Stored<'a>),
    Array(Vec<Node<'a>>),
    /// Its members are in the server's order: shorter keys first, and then by their bytes.
    Object(Vec<(Cow<'a, [u8]>, Node<'a>)>),
}

impl<'a> Node<'a> {
    pub(super) fn apply(&mut self, mut differences: &'a [u8]) -> Option<()> {
        while !differences.is_empty() {
            let (rest, (operation, path)) = (byte, counted).parse(differences).ok()?;
            let (rest, value) = cond(operation != REMOVE, counted).parse(rest).ok()?;
            let value = match value {
                Some(value) => Some(Self::Stored(Stored::document(value)?)),
                None => None,
            };
            let mut legs = path::parse(path).filter(|legs| legs.len() <= MAX_DEPTH)?;
            let last = legs.pop()?;
            legs.iter().try_fold(&mut *self, Self::child)?.change(operation, last, value)?;
            differences = rest;
        }
        Some(())
    }

    fn unpack(&mut self) -> Option<()> {
        let Self::Stored(Stored::Container(container)) = *self else { return Some(()) };
        let value = |at| container.value(at).map(Self::Stored);
        let member = |at| Some((container.key(at)?.into(), value(at)?));
        *self = match container.is_object {
            true => Self::Object((0..container.count).map(member).collect::<Option<_>>()?),
            false => Self::Array((0..container.count).map(value).collect::<Option<_>>()?),
        };
        Some(())
    }

    /// Where a leg leads in this container, or else where a new value would go.
    fn find(&mut self, leg: &Leg) -> Option<Result<usize, usize>> {
        self.unpack()?;
        Some(match (&*self, leg) {
            (Self::Object(members), Leg::Member(key)) => {
                let sought = (key.len(), key.as_bytes());
                members.binary_search_by(|(key, _)| (key.len(), &key[..]).cmp(&sought))
            }
            (Self::Array(items), &Leg::FromFirst(at)) if at < items.len() => Ok(at),
            (Self::Array(items), Leg::FromFirst(_)) => Err(items.len()),
            (Self::Array(items), &Leg::FromLast(back)) if back < items.len() => {
                Ok(items.len() - 1 - back)
            }
            (Self::Array(_), Leg::FromLast(_)) => Err(0),
            _ => return None,
        })
    }

    fn child(&mut self, leg: &Leg) -> Option<&mut Self> {
        match (self.find(leg), self) {
            (Some(Ok(at)), Self::Array(items)) => items.get_mut(at),
            (Some(Ok(at)), Self::Object(members)) => members.get_mut(at).map(|(_, value)| value),
            // A path may treat any other value as an array that holds only itself.
            (None, object @ Self::Object(_)) => {
                matches!(leg, Leg::FromFirst(0) | Leg::FromLast(0)).then_some(object)
            }
            _ => None,
        }
    }

    fn change(&mut self, operation: u8, leg: Leg, value: Option<Self>) -> Option<()> {
        match (operation, self.find(&leg)?, self, leg) {
            (REPLACE, Ok(at), Self::Array(items), _) => items[at] = value?,
            (REPLACE, Ok(at), Self::Object(members), _) => members[at].1 = value?,
            (INSERT, Ok(at) | Err(at), Self::Array(items), _) => items.insert(at, value?),
            (INSERT, Err(at), Self::Object(members), Leg::Member(key)) => {
                members.insert(at, (key.into_bytes().into(), value?));
            }
            (REMOVE, Ok(at), Self::Array(items), _) => drop(items.remove(at)),
            (REMOVE, Ok(at), Self::Object(members), _) => drop(members.remove(at)),
            _ => return None,
        }
        Some(())
    }
}
