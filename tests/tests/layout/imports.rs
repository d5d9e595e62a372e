//! What each module of a crate imports, as the compiler would read it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemUse, Macro, UseTree, Visibility};

/// A module or an item, from the crate's root. One of another crate begins with that crate's name.
pub type Name = Vec<String>;

/// The text of each file, by its module.
pub struct Sources(pub BTreeMap<Name, String>);

pub struct Import {
    pub from: Name,
    pub to: Name,
}

pub fn name(path: &str) -> Name {
    path.split("::").map(str::to_owned).collect()
}

impl Sources {
    /// It leaves out the unit tests.
    pub fn read(package: &Path) -> Self {
        let root = package.join("src");
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(&root) {
            let path = entry.unwrap().into_path();
            let Some(relative) = path.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs") else {
                continue;
            };
            let mut module: Name = relative.split('/').map(str::to_owned).collect();
            module.pop_if(|last| ["mod", "lib", "main"].contains(&&**last));
            if !module.iter().any(|part| part == "tests") {
                files.insert(module, std::fs::read_to_string(&path).unwrap());
            }
        }
        assert!(!files.is_empty(), "{} has no code", package.display());
        Self(files)
    }

    /// The same, with one more line in this module.
    pub fn with(mut self, module: &str, line: &str) -> Self {
        self.0.get_mut(&name(module)).expect("a module").push_str(line);
        self
    }

    /// Each leads to where the item is defined, through any number of re-exports.
    pub fn imports(&self) -> Vec<Import> {
        let scans: BTreeMap<_, _> = self.0.iter().map(|(module, text)| (module.clone(), Scan::of(text))).collect();
        let mut imports = Vec::new();
        for (module, scan) in &scans {
            let targets = scan.paths.iter().map(|path| resolve(&scans, module, path));
            imports.extend(targets.map(|to| Import { from: module.clone(), to }));
        }
        imports
    }

    /// The members of each circle of siblings that has a folder in it.
    pub fn circles(&self) -> BTreeSet<String> {
        let mut arrows = BTreeMap::<Name, BTreeSet<Name>>::new();
        for Import { from, to } in self.imports() {
            let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
            if let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared))
                && self.0.contains_key(to)
            {
                arrows.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
        let mut circles = BTreeSet::new();
        for folder in arrows.keys().filter(|module| self.is_folder(module)) {
            let leads_back = |other: &&Name| reachable(&arrows, other).contains(folder);
            let members: Vec<_> =
                reachable(&arrows, folder).into_iter().filter(leads_back).map(|it| it.join("::")).collect();
            if !members.is_empty() {
                circles.insert(members.join(", "));
            }
        }
        circles
    }

    fn is_folder(&self, module: &Name) -> bool {
        self.0.keys().any(|other| other.len() > module.len() && other.starts_with(module))
    }
}

fn reachable<'a>(arrows: &'a BTreeMap<Name, BTreeSet<Name>>, start: &'a Name) -> BTreeSet<&'a Name> {
    let mut found = BTreeSet::new();
    let mut to_visit = vec![start];
    while let Some(module) = to_visit.pop() {
        for next in arrows.get(module).into_iter().flatten() {
            if found.insert(next) {
                to_visit.push(next);
            }
        }
    }
    found
}

fn resolve(scans: &BTreeMap<Name, Scan>, module: &Name, path: &[String]) -> Name {
    let mut place = module.clone();
    for (index, segment) in path.iter().enumerate() {
        let child = [&place[..], std::slice::from_ref(segment)].concat();
        let alias = scans.get(&place).and_then(|scan| scan.aliases.get(segment));
        place = match (segment.as_str(), alias) {
            ("crate", _) => Name::new(),
            ("self", _) => place,
            ("super", _) => place[..place.len().saturating_sub(1)].to_vec(),
            _ if scans.contains_key(&child) => child,
            (_, Some(original)) if original[0] != *segment => resolve(scans, &place, original),
            // Another crate's, or the prelude's.
            _ if index == 0 => return path.to_vec(),
            _ => child,
        };
    }
    place
}

/// One file's paths, as they are written.
#[derive(Default)]
struct Scan {
    paths: Vec<Name>,
    /// What each name that it imports stands for.
    aliases: BTreeMap<String, Name>,
}

impl Scan {
    fn of(text: &str) -> Self {
        let mut scan = Self::default();
        scan.visit_file(&syn::parse_file(text).unwrap());
        scan
    }

    fn add_tree(&mut self, mut prefix: Name, tree: &UseTree) {
        let (original, alias) = match tree {
            UseTree::Path(step) => {
                prefix.push(step.ident.to_string());
                return self.add_tree(prefix, &step.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_tree(prefix.clone(), tree)),
            UseTree::Glob(_) => return self.paths.push(prefix),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        if original != "self" {
            prefix.push(original.to_string());
        }
        let alias = if alias == "self" { prefix.last().unwrap().clone() } else { alias.to_string() };
        self.aliases.insert(alias, prefix.clone());
        self.paths.push(prefix);
    }
}

impl Visit<'_> for Scan {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(Name::new(), &item.tree);
    }

    /// `pub(in a::b)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no grammar, so whatever looks like a path counts.
    fn visit_macro(&mut self, call: &Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != ':');
        self.paths.extend(words.filter(|word| word.starts_with("crate::") || word.starts_with("super::")).map(name));
        visit::visit_macro(self, call);
    }
}
