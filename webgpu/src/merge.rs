//! Makes one dispatch of two. Each kernel becomes a *routine* of one shader, with a suffix on all that it declares.
//!
//! Routines run side by side, each in workgroups of its own. Or one *follows* another in the same invocations, and may
//! then read what its own invocation has stored.

use std::fmt::Write;

use crate::kernel::{LANE_BUILTINS, binding_line, entry_point};
use crate::{Dispatch, DispatchList, Patch, library};

/// A kernel's WGSL without its bindings and its entry point.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    /// The fields of its uniforms.
    pub fields: String,
    /// It declares `enter(group, local, lane, width)`.
    pub body: String,
    pub suffix: &'static str,
    pub variant: &'static str,
    pub enables: &'static str,
    /// The workgroups, and the invocations in each.
    pub count: usize,
    pub size: usize,
    /// Equal for kernels in which each element of the result is stored by the same invocation.
    pub ownership: Option<[usize; 4]>,
    /// The dispatch's binding for each of its own.
    pub bindings: Vec<usize>,
    pub follows: bool,
}

impl DispatchList {
    /// Merges the last dispatch into the one before it, if one shader can hold both, and tells whether it did. Unless it
    /// `follows` that one's last routine, neither may write what the other uses.
    pub(crate) fn merge_last(&mut self, follows: bool) -> bool {
        let [.., first, second] = &mut self.dispatches[..] else { return false };
        let (Some(before), [routine]) = (first.routines.last(), &second.routines[..]) else { return false };
        let is_aligned = before.ownership.is_some() && before.ownership == routine.ownership;
        if before.size != routine.size || (follows && !is_aligned) {
            return false;
        }
        let (mut bindings, mut places) = (first.bindings.clone(), Vec::new());
        for binding in &second.bindings {
            // A buffer may be bound twice, with different types, only if nothing writes it.
            let mut others = bindings.iter().filter(|other| other.location == binding.location);
            if others.any(|other| other.element != binding.element && (other.written || binding.written)) {
                return false;
            }
            let known = bindings.iter().position(|it| (it.location, it.element) == (binding.location, binding.element));
            places.push(known.unwrap_or(bindings.len()));
            match known {
                Some(at) => bindings[at].written |= binding.written,
                None => bindings.push(*binding),
            }
        }
        let shift = first.words.len();
        if bindings.len() > self.adapter.buffers || shift + second.words.len() > Dispatch::MAX_WORDS {
            return false;
        }
        _ = write!(first.text, "// {follows} {places:?}\n{}", second.text);
        first.routines.push(Routine { bindings: places, follows, ..routine.clone() });
        first.bindings = bindings;
        first.words.extend(&second.words);
        first.patches.extend(second.patches.iter().map(|&patch| Patch { word: patch.word + shift, ..patch }));
        first.tickets.extend(second.tickets.iter().map(|word| word + shift));
        first.spread(first.routines.iter().filter(|routine| !routine.follows).map(|routine| routine.count).sum());
        self.dispatches.pop();
        true
    }
}

impl Routine {
    /// Appends its WGSL, and what that needs from the library, as routine number `n`.
    fn write_renamed(&self, n: usize, source: &mut String) {
        let linked = library::link(&self.body, self.suffix, self.variant);
        let declared: Vec<&str> = linked.lines().filter_map(library::declared).collect();
        let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        let (mut before, mut in_struct) = ("", false);
        for piece in linked.split_inclusive(is_gap) {
            let (name, gap) = piece.split_at(piece.trim_end_matches(is_gap).len());
            in_struct = name == "struct" || (in_struct && gap != "}");
            let is_field = before.ends_with('.') || (in_struct && gap == ":");
            let buffer = name.strip_prefix('b').and_then(|digits| self.bindings.get(digits.parse::<usize>().ok()?));
            _ = match buffer {
                Some(binding) if !is_field => write!(source, "b{binding}{gap}"),
                _ if before == "p." || (!is_field && declared.contains(&name)) => write!(source, "{name}_r{n}{gap}"),
                _ => source.write_str(piece),
            };
            before = piece;
        }
    }
}

/// The shader of a dispatch that has several routines.
pub fn source(Dispatch { routines, bindings, .. }: &Dispatch) -> String {
    let enables = routines.iter().map(|routine| routine.enables).max().unwrap_or("");
    let (mut source, mut fields, mut calls) = (String::from(enables), String::new(), String::new());
    let (builtins, lanes) = if enables.is_empty() { ("", "0, 0") } else { (LANE_BUILTINS, "lane, width") };
    let mut first = String::from("0");
    for (n, routine) in routines.iter().enumerate() {
        routine.write_renamed(n, &mut source);
        fields += &routine.fields.replace(':', &format!("_r{n}:"));
        if n > 0 && !routine.follows {
            _ = write!(first, " + p.groups_r{}", n - 1);
        }
        _ = writeln!(
            calls,
            "  if group - ({first}) < p.groups_r{n} {{ enter_r{n}(group - ({first}), local, {lanes}); }}"
        );
    }
    _ = writeln!(source, "struct P {{ {fields}}}\n@group(0) @binding({}) var<uniform> p: P;", bindings.len());
    source.extend(bindings.iter().enumerate().map(|(n, binding)| binding_line(n, binding)));
    source + &entry_point(routines[0].size, builtins, &calls)
}
