//! The WGSL under `wgsl/`, as a library from which a shader gets the declarations that it names.
//!
//! A declaration starts in the first column. `$` stands for the suffix of the kernel's type (`f`, `i`, `l` or `u`), and
//! `#` for its variant. The library may name what only a kernel declares, such as `p` and the accessors of its tensors.

macro_rules! files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("wgsl/", $name, ".wgsl"))),*) };
}

const FILES: &str = files![
    "floats",
    "special",
    "higher",
    "fourier",
    "factor",
    "integers",
    "storage",
    "create",
    "index",
    "normalize",
    "optimize",
    "order",
    "pool",
    "reduce",
    "scan",
    "product",
    "tiles",
    "conv",
    "quantized",
    "attention"
];

/// The first `N` bytes of the files without their comments and repeated white space, and how many there are in all.
const fn stripped<const N: usize>() -> ([u8; N], usize) {
    let (text, mut kept, mut length) = (FILES.as_bytes(), [0; N], 0);
    let (mut at, mut last, mut in_comment) = (0, b'\n', false);
    while at < text.len() {
        let byte = text[at];
        in_comment = byte != b'\n' && (in_comment || (byte == b'/' && text[at + 1] == b'/'));
        if !in_comment && (byte != last || !byte.is_ascii_whitespace()) {
            if length < N {
                kept[length] = byte;
            }
            (length, last) = (length + 1, byte);
        }
        at += 1;
    }
    (kept, length)
}

/// All that reaches the download.
static CODE: &str = match str::from_utf8(&stripped::<{ stripped::<0>().1 }>().0) {
    Ok(code) => code,
    Err(_) => unreachable!(),
};

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').filter(|name| !name.is_empty())
}

/// The name that a line declares, if it starts a declaration.
pub fn declared(line: &str) -> Option<&str> {
    let starts = line.starts_with(|letter: char| letter.is_ascii_lowercase());
    names(line).nth(if line.starts_with("var<") { 2 } else { 1 }).filter(|_| starts)
}

pub fn has(name: &str) -> bool {
    CODE.lines().any(|line| declared(line) == Some(name))
}

/// `text` with all that it needs from the library. What it declares itself takes precedence.
pub fn link(text: &str, suffix: &str, variant: &str) -> String {
    let mut items: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in CODE.lines() {
        items.extend(declared(line).map(|name| (name, Vec::new())));
        items.last_mut().into_iter().for_each(|(_, lines)| lines.push(line));
    }
    text.lines().filter_map(declared).for_each(|own| items.retain(|(name, _)| *name != own));
    let (mut source, mut searched) = (String::from(text), 0);
    while searched < source.len() {
        let mut found = String::new();
        for name in names(&source[searched..]) {
            let Some(at) = items.iter().position(|item| item.0 == name) else { continue };
            for letter in items.swap_remove(at).1.iter().flat_map(|line| line.chars().chain(['\n'])) {
                match letter {
                    '$' => found += suffix,
                    '#' => found += variant,
                    _ => found.push(letter),
                }
            }
        }
        searched = source.len();
        source += &found;
    }
    source
}
