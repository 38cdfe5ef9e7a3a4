//! A list kept in chunks, so that many inserts into a long array do not take quadratic time.

use std::cmp::Ordering;

use smallvec::SmallVec;

const CHUNK: usize = 1024;

/// Most containers that a long patch opens are as small as an env var, and need no allocation.
pub type Chunk<T> = SmallVec<[T; 3]>;

#[derive(Clone)]
pub struct Sequence<T> {
    /// The first chunk. Most lists have no other.
    head: Chunk<T>,
    /// Never holds an empty chunk, and is empty when `head` is.
    rest: Vec<Chunk<T>>,
}

impl<T> Sequence<T> {
    /// Gives an empty list the items that `read` pushes.
    #[inline]
    pub fn fill<E>(&mut self, read: impl FnOnce(&mut Chunk<T>) -> Result<(), E>) -> Result<(), E> {
        read(&mut self.head).map(|()| self.split_head())
    }

    pub fn len(&self) -> usize {
        self.head.len() + self.rest.iter().map(Chunk::len).sum::<usize>()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.head.iter().chain(self.rest.iter().flatten())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.head.iter_mut().chain(self.rest.iter_mut().flatten())
    }

    pub fn clear(&mut self) {
        self.head.clear();
        self.rest.clear();
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        let (chunk, offset) = self.locate(index);
        self.chunk(chunk).get(offset)
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let (chunk, offset) = self.locate(index);
        self.chunk_mut(chunk).get_mut(offset)
    }

    /// An index past the end appends.
    pub fn insert(&mut self, index: usize, item: T) {
        let (chunk, offset) = self.locate(index);
        let items = self.chunk_mut(chunk);
        items.insert(offset.min(items.len()), item);
        if items.len() > 2 * CHUNK {
            let upper = items.drain(CHUNK..).collect();
            self.rest.insert(chunk, upper);
        }
    }

    pub fn remove(&mut self, index: usize) -> Option<T> {
        let (chunk, offset) = self.locate(index);
        let items = self.chunk_mut(chunk);
        let item = (offset < items.len()).then(|| items.remove(offset))?;
        if items.is_empty() {
            match chunk.checked_sub(1) {
                Some(in_rest) => drop(self.rest.remove(in_rest)),
                None if self.rest.is_empty() => {}
                None => self.head = self.rest.remove(0),
            }
        }
        Some(item)
    }

    /// As [`slice::binary_search_by`].
    #[inline]
    pub fn binary_search_by(&self, compare: impl Fn(&T) -> Ordering) -> Result<usize, usize> {
        if !self.head.spilled() && self.rest.is_empty() {
            for (index, item) in self.head.iter().enumerate() {
                match compare(item) {
                    Ordering::Less => {}
                    Ordering::Equal => return Ok(index),
                    Ordering::Greater => return Err(index),
                }
            }
            return Err(self.head.len());
        }
        if self.rest.is_empty() {
            return self.head.binary_search_by(compare);
        }
        let chunk = self.rest.partition_point(|items| compare(&items[0]).is_le());
        let skipped: usize = self.chunks().take(chunk).map(Chunk::len).sum();
        let found = self.chunk(chunk).binary_search_by(compare);
        found.map(|offset| skipped + offset).map_err(|offset| skipped + offset)
    }

    #[inline]
    fn split_head(&mut self) {
        if self.head.len() > 2 * CHUNK {
            let mut items = std::mem::take(&mut self.head).into_iter();
            self.head = items.by_ref().take(CHUNK).collect();
            while items.len() > 0 {
                self.rest.push(items.by_ref().take(CHUNK).collect());
            }
        }
    }

    /// The chunk that holds `index`, or the last one, and the offset within it.
    fn locate(&self, mut index: usize) -> (usize, usize) {
        let mut chunk = 0;
        while chunk < self.rest.len() && index >= self.chunk(chunk).len() {
            index -= self.chunk(chunk).len();
            chunk += 1;
        }
        (chunk, index)
    }

    fn chunks(&self) -> impl DoubleEndedIterator<Item = &Chunk<T>> {
        std::iter::once(&self.head).chain(&self.rest)
    }

    fn chunk(&self, chunk: usize) -> &Chunk<T> {
        chunk.checked_sub(1).map_or(&self.head, |in_rest| &self.rest[in_rest])
    }

    fn chunk_mut(&mut self, chunk: usize) -> &mut Chunk<T> {
        chunk.checked_sub(1).map_or(&mut self.head, |in_rest| &mut self.rest[in_rest])
    }
}

impl<T> Default for Sequence<T> {
    fn default() -> Self {
        Self { head: Chunk::new(), rest: Vec::new() }
    }
}

impl<T> From<Vec<T>> for Sequence<T> {
    fn from(items: Vec<T>) -> Self {
        let mut sequence = Self { head: items.into(), rest: Vec::new() };
        sequence.split_head();
        sequence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_vec_while_chunks_split_and_empty() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut model: Vec<u32> = (0..3000).map(|n| n * 1000).collect();
        let mut sequence = Sequence::from(model.clone());
        for _ in 0..8000 {
            let item = random.u32(..4_000_000);
            let found = sequence.binary_search_by(|other| other.cmp(&item));
            assert_eq!(found, model.binary_search(&item));
            let Err(index) = found else { continue };
            sequence.insert(index, item);
            model.insert(index, item);
        }
        assert!(sequence.iter().eq(&model));
        for (index, item) in model.iter().enumerate() {
            assert_eq!(sequence.binary_search_by(|other| other.cmp(item)), Ok(index));
        }
        while !model.is_empty() {
            let index = if random.bool() { 0 } else { random.usize(..model.len()) };
            assert_eq!(sequence.get(index), model.get(index));
            assert_eq!(sequence.remove(index), Some(model.remove(index)));
            assert_eq!(sequence.get(model.len()), None);
        }
        assert_eq!((sequence.len(), sequence.remove(0)), (0, None));
    }
}
