//! An object that a mutator reads and edits.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer, ser};

use super::typed::{self, decode, encode};
use crate::engine::json::{Children, Elements, Kind, Node, UNLIMITED, pointer};
use crate::engine::review::Edit;
use crate::engine::{BoxError, Error, ErrorKind};

/// A Kubernetes object, parsed only where it is touched.
///
/// Each method takes a JSON Pointer. The empty one is the whole object, and within a name `/` is
/// written `~1` and `~` is written `~0`. A method that fails changes nothing. Clones are cheap,
/// since they share the review's bytes: to keep an object after its request, [`detach`](Self::detach) it.
///
/// ```
/// # fn mutate(pod: &mut hooktrim::Object) -> Result<(), hooktrim::Error> {
/// if pod.get::<String>("/metadata/annotations/example.com~1mesh")?.as_deref() == Some("on") {
///     pod.set("/metadata/labels/meshed", "true")?;
///     pod.insert("/spec/containers/0", serde_json::json!({"name": "mesh", "image": "mesh:1"}))?;
///     pod.remove("/spec/hostNetwork")?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Object {
    root: Node,
    /// The pointers given to `remove`, any of which may lead to something hidden.
    removals: Vec<String>,
}

impl Object {
    /// Decodes the value at `pointer`. Gives `None` if there is none, or it is `null`.
    pub fn get<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>, Error> {
        self.find(pointer)?.map(|node| decode(node, pointer)).transpose()
    }

    /// Whether there is a value other than `null` at `pointer`. Does not decode it.
    pub fn contains(&self, pointer: &str) -> Result<bool, Error> {
        Ok(self.find(pointer)?.is_some())
    }

    /// The number of elements or fields at `pointer`, or else 0. Does not decode them.
    pub fn len(&self, pointer: &str) -> Result<usize, Error> {
        Ok(match self.find(pointer)?.map(|node| node.children(UNLIMITED)).transpose()?.flatten() {
            Some(Children::Object(fields)) => fields.len(),
            Some(Children::Array(elements)) => elements.len(),
            None => 0,
        })
    }

    /// Adds or overwrites a field, or overwrites an element. Missing parents become objects.
    pub fn set(&mut self, pointer: &str, value: impl Serialize) -> Result<(), Error> {
        self.put(pointer, encode(&value)?)
    }

    /// Inserts an element before the index that `pointer` ends in, or at the end if that is `-`.
    /// A missing array is made, with its parents.
    pub fn insert(&mut self, pointer: &str, value: impl Serialize) -> Result<(), Error> {
        let (tokens, value) = (tokens(pointer)?, encode(&value)?);
        let (Some((last, parents)), Some((array, _))) =
            (tokens.split_last(), pointer.rsplit_once('/'))
        else {
            return Err(fault(pointer, "it does not point into an array"));
        };
        let len = match self.find(array)?.map(|node| node.elements(UNLIMITED)).transpose()? {
            Some(Some(elements)) => elements.len(),
            Some(None) => return Err(fault(pointer, "it does not point into an array")),
            None => 0,
        };
        let at = if last == "-" { Some(len) } else { index(last).filter(|&at| at <= len) };
        let at = at.ok_or_else(|| fault(pointer, NO_ELEMENT))?;
        let array = self.slot(parents).map_err(|cause| fault(pointer, cause))?;
        match array.children_mut(UNLIMITED)? {
            Some(Children::Array(elements)) => elements.insert(at, value),
            _ => *array = Children::Array(Elements::from(vec![value])).into(),
        }
        Ok(())
    }

    /// Removes a field or an element, and tells whether it was there.
    pub fn remove(&mut self, pointer: &str) -> Result<bool, Error> {
        let tokens = tokens(pointer)?;
        let (last, parents) =
            tokens.split_last().ok_or_else(|| fault(pointer, "the object itself cannot go"))?;
        self.removals.push(pointer.to_owned());
        if self.lookup(&tokens)?.is_none() {
            return Ok(false);
        }
        let parent = self.slot(parents).map_err(|cause| fault(pointer, cause))?;
        Ok(match parent.children_mut(UNLIMITED)? {
            Some(Children::Object(fields)) => fields.remove(last),
            Some(Children::Array(elements)) => index(last).and_then(|at| elements.remove(at)),
            None => None,
        }
        .is_some())
    }

    /// Decodes the value at `pointer`, lets `change` edit it, and writes back only what changed.
    ///
    /// So fields that `T` does not know are kept, and zero values that `T` fills in are not
    /// added. An array element keeps its unknown fields when it moves: it is recognised by its
    /// `name`, or else by its content. A missing value is decoded from `null`, so use an `Option`
    /// where it may be missing. Decoding costs time in proportion to the value's size.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Container {
    ///     name: String,
    ///     image: String,
    /// }
    ///
    /// # fn mutate(pod: &mut hooktrim::Object) -> Result<(), hooktrim::Error> {
    /// pod.edit("/spec/containers", |containers: &mut Vec<Container>| {
    ///     containers.insert(0, Container { name: "mesh".into(), image: "mesh:1".into() });
    /// })?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn edit<T: Serialize + DeserializeOwned, R>(
        &mut self,
        pointer: &str,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, Error> {
        self.edit_or_fail(pointer, |value| Ok(change(value)))
    }

    /// As [`edit`](Self::edit), for a `change` that can fail. If it does, nothing is written, and
    /// its error is returned as it is.
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let mirror = |mut request: Request| async {
    ///     request.object.as_mut().ok_or("no object")?.try_edit("/image", |image: &mut String| {
    ///         let (_registry, name) = image.split_once('/').ok_or("the image names no registry")?;
    ///         *image = format!("mirror.example.com/{name}");
    ///         Ok(())
    ///     })?;
    ///     Ok(request.allow())
    /// };
    /// let request = json!({"operation": "CREATE", "object": {"image": "nginx"}});
    /// let error = hooktrim::admit(&mirror, request, &Rules::default()).await.unwrap_err();
    /// assert_eq!(error.to_string(), "the image names no registry");
    /// # Ok(()) }
    /// ```
    pub fn try_edit<T: Serialize + DeserializeOwned, R>(
        &mut self,
        pointer: &str,
        change: impl FnOnce(&mut T) -> Result<R, BoxError>,
    ) -> Result<R, BoxError> {
        self.edit_or_fail(pointer, change)
    }

    /// A copy with bytes of its own, to keep in a cache or hand to a task.
    ///
    /// An object from a request, and each clone of it, keeps the whole review in memory and in the
    /// server's memory budget, where it leaves less room for new requests. This copy does neither.
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let (sender, mut archive) = tokio::sync::mpsc::unbounded_channel();
    /// let keep = move |request: Request| {
    ///     let sent = sender.send(request.old_object.as_ref().map(hooktrim::Object::detach));
    ///     async { Ok(sent.map(|()| request.allow())?) }
    /// };
    /// let request = json!({"operation": "DELETE", "oldObject": {"size": 3}});
    /// hooktrim::admit(&keep, request, &Rules::default()).await?;
    /// assert_eq!(archive.try_recv()?.unwrap().get("/size")?, Some(3));
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn detach(&self) -> Self {
        let mut text = Vec::new();
        self.root.write(&mut text);
        // Only a text of 4 GiB is refused, and an object of that size owes next to nothing to its review.
        let root = Node::trusted(text.into()).unwrap_or_else(|_| self.root.clone());
        Self { root, removals: self.removals.clone() }
    }

    fn edit_or_fail<T: Serialize + DeserializeOwned, R, E: From<Error>>(
        &mut self,
        pointer: &str,
        change: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        let held = self.find(pointer)?.cloned().unwrap_or_else(Node::null);
        let (edited, result) = typed::edit(&held, pointer, change)?;
        match edited.kind() {
            _ if edited.shallow_eq(&held, UNLIMITED) => {}
            Kind::Null => _ = self.remove(pointer)?,
            _ => self.put(pointer, edited)?,
        }
        Ok(result)
    }

    pub(super) fn new(root: Node) -> Self {
        Self { root, removals: Vec::new() }
    }

    pub(super) fn into_edit(self) -> Edit {
        Edit { object: self.root, removals: self.removals }
    }

    fn put(&mut self, pointer: &str, value: Node) -> Result<(), Error> {
        *self.slot(&tokens(pointer)?).map_err(|cause| fault(pointer, cause))? = value;
        Ok(())
    }

    /// To Kubernetes, `null` is the same as no field.
    fn find(&self, pointer: &str) -> Result<Option<&Node>, Error> {
        Ok(self.lookup(&tokens(pointer)?)?.filter(|node| node.kind() != Kind::Null))
    }

    fn lookup(&self, tokens: &[Cow<'_, str>]) -> Result<Option<&Node>, Error> {
        let mut node = Some(&self.root);
        for token in tokens {
            node = match node.map(|node| node.children(UNLIMITED)).transpose()?.flatten() {
                Some(Children::Object(fields)) => fields.get(token),
                Some(Children::Array(elements)) => index(token).and_then(|at| elements.get(at)),
                None => return Ok(None),
            };
        }
        Ok(node)
    }

    /// The value at `tokens`, made as `null` if it is missing. Fails before it makes anything.
    fn slot(&mut self, tokens: &[Cow<'_, str>]) -> Result<&mut Node, &'static str> {
        let mut node = &mut self.root;
        for (depth, token) in tokens.iter().enumerate() {
            // Below a missing value, an index would become a field called "0".
            let indexes_from = |depth: usize| {
                let parents = tokens.get(depth..tokens.len() - 1).unwrap_or_default();
                parents.iter().any(|token| token == "-" || index(token).is_some())
            };
            if node.kind() == Kind::Null {
                if indexes_from(depth) {
                    return Err(NO_ELEMENT);
                }
                *node = Node::empty_object();
            }
            node = match node.children_mut(UNLIMITED).map_err(|_| "the object is malformed")? {
                Some(Children::Object(fields)) => {
                    if fields.get(token).is_none() {
                        if indexes_from(depth + 1) {
                            return Err(NO_ELEMENT);
                        }
                        fields.insert(token, Node::null());
                    }
                    fields.get_mut(token)
                }
                Some(Children::Array(elements)) => index(token).and_then(|at| elements.get_mut(at)),
                None => return Err("it leads into a value that is neither object nor array"),
            }
            .ok_or(NO_ELEMENT)?;
        }
        Ok(node)
    }
}

/// Writes what [`get`](Object::get) gives for the whole object: the trimmed view, with its edits.
/// Numbers are 64-bit integers or floats, as they are to the API server.
///
/// ```
/// # use hooktrim::{Request, Rules};
/// # use serde_json::json;
/// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
/// let show = |request: Request| async {
///     assert_eq!(serde_json::to_string(&request.object)?, r#"{"metadata":{}}"#);
///     Ok(request.allow())
/// };
/// let request = json!({"operation": "CREATE", "object": {"metadata": {"managedFields": []}}});
/// hooktrim::admit(&show, request, &Rules::default()).await?;
/// # Ok(()) }
/// ```
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: serde_json::Value = decode(&self.root, "").map_err(ser::Error::custom)?;
        value.serialize(serializer)
    }
}

const NO_ELEMENT: &str = "it names an array element that does not exist";

fn tokens(pointer: &str) -> Result<Vec<Cow<'_, str>>, Error> {
    if !pointer::is_strict(pointer) {
        return Err(fault(pointer, "a pointer starts with `/`, and `~` is written `~0`"));
    }
    Ok(pointer::tokens(pointer).collect())
}

fn index(token: &str) -> Option<usize> {
    token.parse().ok().filter(|_| !token.starts_with('+'))
}

fn fault(pointer: &str, cause: &str) -> Error {
    ErrorKind::Pointer.error(format_args!("cannot use {pointer:?}: {cause}"))
}
