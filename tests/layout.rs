//! The layout of `src/`: imports point one way, they form no circle, and `engine` does no I/O.
//!
//! A path counts for every module that it passes through, so a re-export hides nothing.
//! Code under `#[cfg(test)]` and examples in docs may use what they like.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// Each may use those that follow it.
const LAYERS: [&str; 4] = ["tools", "api", "proxy", "engine"];

/// What `engine` must not use, by the start of its path.
const IO: &[&str] = &[
    "std::env",
    "std::fs",
    "std::io::stderr",
    "std::io::stdin",
    "std::io::stdout",
    "std::net",
    "std::os",
    "std::process",
    "std::thread",
    "eprint",
    "eprintln",
    "print",
    "println",
    "hyper",
    "hyper_util",
    "memmap2",
    "metrics",
    "rustls",
    "socket2",
    "tempfile",
    "tokio",
    "tokio_rustls",
    "tokio_util",
    "tracing",
];

#[test]
fn the_sources_keep_to_the_layout() {
    let root = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs"));
    let sources = Crate::parse(&root.unwrap());
    for layer in LAYERS {
        assert!(sources.modules.contains_key(&vec![layer.to_owned()]), "{layer} was not read");
    }
    let faults = sources.faults();
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn an_import_that_points_up_is_found_however_it_is_written() {
    for import in [
        "use crate::api::Request;",
        "use crate::{api::{self as up}};",
        "use crate::api::*;",
        "use crate::Request;",
        "use super::super::api::Request;",
        "fn f(_: Option<crate::Request>) {}",
        "fn f() { use crate::Request; }",
        "fn f() { assert!(matches!(x, Some(crate::Request))); }",
        "#[cfg(not(test))] use crate::Request;",
    ] {
        let source = format!(
            "pub use api::Request;
             mod api {{ pub struct Request; }}
             mod proxy {{ mod server {{ {import} }} }}"
        );
        let expected = "proxy must not use api, but proxy::server does";
        assert_eq!(Crate::parse(&source).faults(), [expected], "{import}");
    }
}

#[test]
fn a_circle_is_found_at_any_depth_and_through_re_exports() {
    let source = "mod proxy { mod tls {
        pub use a::A;
        mod a { mod inner { use crate::proxy::tls::b::B; } }
        mod b { fn f() { super::c::g() } }
        mod c { use super::A; }
        mod bystander { use super::A; }
    } }";
    assert_eq!(
        Crate::parse(source).faults(),
        [
            "in a circle: proxy::tls::a uses proxy::tls::b, in proxy::tls::a::inner",
            "in a circle: proxy::tls::b uses proxy::tls::c, in proxy::tls::b",
            "in a circle: proxy::tls::c uses proxy::tls::a, in proxy::tls::c",
        ]
    );
}

#[test]
fn io_in_the_engine_is_found() {
    for (code, used) in [
        ("use std::{fmt, fs::File};", "std::fs"),
        ("use std::io; fn f() { io::stdin(); }", "std::io::stdin"),
        ("fn f() { ::std::env::var(\"X\"); }", "std::env"),
        ("fn f() { println!(); }", "println"),
        ("use tokio::time::sleep;", "tokio"),
    ] {
        let faults = Crate::parse(&format!("mod engine {{ mod json {{ {code} }} }}")).faults();
        assert_eq!(faults, [format!("engine does no I/O, but engine::json uses {used}")]);
    }
}

#[test]
fn what_would_escape_the_checks_is_refused() {
    assert_eq!(Crate::parse("mod util {}").faults(), ["util is in no layer"]);
    assert_eq!(
        Crate::parse("mod api { mod object { use super::*; } }").faults(),
        ["api::object must name what it imports from above it"]
    );
}

#[test]
fn tests_and_examples_may_use_anything() {
    let source = "mod api { use crate::engine::f; }
        mod engine {
            /// ```
            /// crate::api::admit();
            /// ```
            fn f() {}
            #[cfg(test)]
            mod tests { use {super::*, crate::api, std::fs}; }
        }";
    assert_eq!(Crate::parse(source).faults(), [""; 0]);
}

/// The segments of a path. Those of a module start below the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
    /// The module that is being read.
    current: Segments,
}

#[derive(Default)]
struct Module {
    /// Every path that it mentions, as written.
    paths: BTreeSet<Segments>,
    /// The names that its `use` items bring in.
    imports: BTreeMap<String, Segments>,
}

/// Where a path leads.
#[derive(Default)]
struct Route {
    /// The modules on the way.
    modules: BTreeSet<Segments>,
    /// The whole path, if it ends in another crate.
    external: Segments,
    /// The imports on the way. None is followed twice, as `use anyhow::anyhow` would be.
    imports: BTreeSet<(Segments, String)>,
}

impl Crate {
    /// Reads a crate's root, and from `src/` the modules that it does not hold inline.
    fn parse(root: &str) -> Self {
        let mut sources = Self::default();
        sources.modules.insert(Vec::new(), Module::default());
        sources.visit_file(&syn::parse_file(root).unwrap());
        sources
    }

    fn faults(&self) -> Vec<String> {
        let mut faults = BTreeSet::new();
        // From a module to a sibling that it uses, with one place where it does.
        let mut edges = BTreeMap::new();
        for (user, module) in self.modules.iter().filter(|(name, _)| !name.is_empty()) {
            let name = user.join("::");
            if rank(&user[0]).is_none() {
                faults.insert(format!("{} is in no layer", user[0]));
            }
            for path in &module.paths {
                let mut route = Route::default();
                let end = self.follow(user, path, &mut route);
                if path.last().unwrap() == "*" && end != *user && user.starts_with(&end) {
                    faults.insert(format!("{name} must name what it imports from above it"));
                }
                let external = route.external.join("::") + "::";
                let io = IO.iter().find(|io| external.starts_with(&format!("{io}::")));
                if let Some(io) = io.filter(|_| user[0] == "engine") {
                    faults.insert(format!("engine does no I/O, but {name} uses {io}"));
                }
                for used in &route.modules {
                    match user.iter().zip(used).position(|(ours, theirs)| ours != theirs) {
                        Some(0) if rank(&used[0]) < rank(&user[0]) => {
                            let (ours, theirs) = (&user[0], &used[0]);
                            faults.insert(format!("{ours} must not use {theirs}, but {name} does"));
                        }
                        Some(0) | None => {}
                        Some(at) => {
                            let edge = (user[..=at].join("::"), used[..=at].join("::"));
                            edges.entry(edge).or_insert(name.clone());
                        }
                    }
                }
            }
        }
        for ((from, to), place) in &edges {
            if reaches(&edges, to, from) {
                faults.insert(format!("in a circle: {from} uses {to}, in {place}"));
            }
        }
        faults.into_iter().collect()
    }

    /// Follows a path that is written in module `from`, and returns the last module on its way.
    fn follow(&self, from: &Segments, path: &[String], route: &mut Route) -> Segments {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at, &path[index..=index]].concat();
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => at.truncate(at.len() - 1),
                "self" => {}
                _ if self.modules.contains_key(&child) => at = child,
                _ => {
                    if let Some(import) = self.modules[&at].imports.get(segment)
                        && route.imports.insert((at.clone(), segment.clone()))
                    {
                        return self.follow(&at, &[import, &path[index + 1..]].concat(), route);
                    }
                    if index == 0 {
                        route.external = path.to_vec();
                    }
                    break;
                }
            }
            route.modules.insert(at.clone());
        }
        at
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn read_use(&mut self, mut path: Segments, tree: &syn::UseTree) {
        let (last, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(path.clone(), tree));
            }
            syn::UseTree::Name(leaf) => (leaf.ident.to_string(), None),
            syn::UseTree::Rename(leaf) => (leaf.ident.to_string(), Some(leaf.rename.to_string())),
            syn::UseTree::Glob(_) => ("*".to_owned(), Some("_".to_owned())),
        };
        path.extend((last != "self").then_some(last));
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        self.module().imports.insert(name, path.clone());
        self.module().paths.insert(path);
    }

    /// A macro's input has no grammar, so whatever looks like a path is taken for one.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut colons = 0;
        for token in tokens {
            match (&token, paths.last_mut()) {
                (TokenTree::Punct(mark), _) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.read_tokens(group.stream()),
                _ => paths.push(Vec::new()),
            }
            colons = 0;
        }
        self.module().paths.extend(paths.into_iter().filter(|path| path.len() > 1));
    }
}

impl Visit<'_> for Crate {
    fn visit_item(&mut self, item: &syn::Item) {
        let attributes = match item {
            syn::Item::Fn(item) => &item.attrs[..],
            syn::Item::Impl(item) => &item.attrs,
            syn::Item::Mod(item) => &item.attrs,
            syn::Item::Use(item) => &item.attrs,
            _ => &[],
        };
        if !attributes.iter().any(is_test_only) {
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.current.push(item.ident.to_string());
        self.module();
        match item.content {
            Some(_) => visit::visit_item_mod(self, item),
            None => self.visit_file(&read_module(&self.current)),
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.read_use(Vec::new(), &item.tree);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.module().paths.insert(segments(&call.path));
        self.read_tokens(call.tokens.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, or came in by a `use`.
        if path.segments.len() > 1 {
            self.module().paths.insert(segments(path));
        }
        visit::visit_path(self, path);
    }
}

fn rank(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|each| *each == layer)
}

fn reaches(edges: &BTreeMap<(String, String), String>, start: &str, goal: &str) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(at) = open.pop() {
        if seen.insert(at) {
            open.extend(edges.keys().filter(|(from, _)| from == at).map(|(_, to)| to.as_str()));
        }
    }
    seen.contains(goal)
}

fn read_module(name: &[String]) -> syn::File {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(PathBuf::from_iter(name));
    let text = fs::read_to_string(stem.with_extension("rs"))
        .or_else(|_| fs::read_to_string(stem.join("mod.rs")));
    syn::parse_file(&text.unwrap()).unwrap()
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_test_only(attribute: &syn::Attribute) -> bool {
    let syn::Meta::List(list) = &attribute.meta else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
}
