//! Reads the text of a header: JSON, or the Python literal in a `.npy` file.

use super::{check_name, check_room};
use margay::error::{Error, Result, ensure, error};

const MAX_NESTING: u32 = 64;
/// Stands for a character of a Python string that is not decoded. No key and no dtype's code has it.
const UNREAD: u8 = b'#';

pub struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// Whether single quotes, tuples and trailing commas are allowed.
    python: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], python: bool) -> Self {
        Self { text, at: 0, python }
    }

    pub fn refuse(&self, wanted: &str) -> Error {
        let language = if self.python { "dictionary" } else { "JSON" };
        error!(Value, "the header's {language} is corrupt: expected {wanted} at its byte {}", self.at)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not a space, or 0 at the end.
    #[inline(never)]
    pub fn peek(&mut self) -> u8 {
        while self.eat_any(b" \t\n\r") {}
        self.rest().first().copied().unwrap_or(0)
    }

    /// Passes over the very next byte, if it is one of these.
    #[inline(never)]
    fn eat_any(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.at += found as usize;
        found
    }

    /// Passes over digits, and tells whether there was one.
    #[inline(never)]
    fn eat_digits(&mut self) -> bool {
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += digits;
        digits > 0
    }

    #[inline(never)]
    pub fn eat(&mut self, word: &str) -> bool {
        self.peek();
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    #[inline(never)]
    fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { Err(self.refuse(word)) }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.peek();
        if self.rest().is_empty() { Ok(()) } else { Err(self.refuse("the end")) }
    }

    /// Calls `item` at each item between two brackets.
    pub fn list(&mut self, brackets: &str, item: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let mut may_close = true;
        while !(may_close && self.eat(close)) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
            may_close = self.python;
        }
        Ok(())
    }

    /// Calls `field` with each key of an object, at its value.
    pub fn object(&mut self, field: &mut dyn FnMut(&mut Self, String) -> Result<()>) -> Result<()> {
        self.list("{}", &mut |scanner| {
            let key = scanner.string()?;
            check_name(key.len() as u64)?;
            scanner.expect(":")?;
            field(scanner, key)
        })
    }

    /// A whole number that is not negative.
    pub fn integer(&mut self) -> Result<u64> {
        self.peek();
        let (start, rest) = (self.at, self.rest());
        // No digit follows a first 0, which to Python 2 meant octal.
        let found = self.eat_any(b"0") || self.eat_digits();
        let append = |number: u64, digit: &u8| number.checked_mul(10)?.checked_add((digit - b'0') as u64);
        let number = rest.iter().take(self.at - start).try_fold(0, append).filter(|_| found);
        number.ok_or_else(|| self.refuse("a size or an offset, from 0 to 2^64"))
    }

    fn next(&mut self) -> u8 {
        let byte = self.rest().first().copied().unwrap_or(0);
        self.at += 1;
        byte
    }

    fn code_unit(&mut self) -> Option<u32> {
        (0..4).try_fold(0, |unit, _| Some(unit << 4 | (self.next() as char).to_digit(16)?))
    }

    /// The character that the text after a backslash stands for.
    fn escape(&mut self) -> Option<char> {
        match self.next() {
            b'u' => match self.code_unit()? {
                high @ 0xd800..0xdc00 if self.next() == b'\\' && self.next() == b'u' => {
                    let low = self.code_unit()?.checked_sub(0xdc00).filter(|&low| low < 0x400)?;
                    char::from_u32(0x10000 + ((high - 0xd800) << 10) + low)
                }
                unit => char::from_u32(unit),
            },
            b'b' => Some('\x08'),
            b'f' => Some('\x0c'),
            b'n' => Some('\n'),
            b'r' => Some('\r'),
            b't' => Some('\t'),
            // Python has more, which only the names of a record's fields use.
            _ if self.python => Some(UNREAD as char),
            byte => matches!(byte, b'"' | b'\\' | b'/').then_some(byte as char),
        }
    }

    pub fn string(&mut self) -> Result<String> {
        // Python 2 marked its Unicode strings.
        self.at += (self.peek() == b'u' && self.python) as usize;
        let quote = self.rest().first().copied().unwrap_or(0);
        if quote != b'"' && !(self.python && quote == b'\'') {
            return Err(self.refuse("a string"));
        }
        self.at += 1;
        let mut bytes = Vec::new();
        loop {
            if bytes.len() >= 1024 && bytes.len() + 4 > bytes.capacity() {
                check_room(2 * bytes.capacity() as u64)?;
            }
            match self.next() {
                0..b' ' => return Err(self.refuse("the end of a string")),
                b'\\' => {
                    let character = self.escape().ok_or_else(|| self.refuse("an escape"))?;
                    bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                byte if byte == quote => return String::from_utf8(bytes).map_err(|_| self.refuse("UTF-8")),
                // Only the names of a record's fields, which are not kept, go beyond ASCII in a `.npy` header.
                0x80.. if self.python => bytes.push(UNREAD),
                byte => bytes.push(byte),
            }
        }
    }

    /// Passes over any value.
    pub fn skip(&mut self, depth: u32) -> Result<()> {
        ensure!(depth < MAX_NESTING, Value, "the header is nested past the limit of {MAX_NESTING} levels");
        match self.peek() {
            b'{' => self.object(&mut |scanner, _| scanner.skip(depth + 1)),
            b'[' => self.list("[]", &mut |scanner| scanner.skip(depth + 1)),
            b'(' if self.python => self.list("()", &mut |scanner| scanner.skip(depth + 1)),
            b'"' | b'\'' | b'u' => self.string().map(drop),
            _ if self.eat("null") || self.eat("true") || self.eat("false") => Ok(()),
            _ => {
                self.eat_any(b"-");
                let mut is_number = self.eat_any(b"0") || self.eat_digits();
                if self.eat_any(b".") {
                    is_number &= self.eat_digits();
                }
                if self.eat_any(b"eE") {
                    self.eat_any(b"+-");
                    is_number &= self.eat_digits();
                }
                self.eat_any(if self.python { b"L" } else { b"" });
                if is_number { Ok(()) } else { Err(self.refuse("a value")) }
            }
        }
    }
}
