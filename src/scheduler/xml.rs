//! Reads a scheduler's XML as a stream of elements, in bounded memory.
//!
//! Schedulers pass users' control and non-UTF-8 bytes through raw, and Grid Engine prints elements
//! with no name or with spaces in it, so this is lenient about everything but structure: output
//! that ends early is an error.

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::Event;

const CHUNK: usize = 64 << 10;
/// For one tag or one element's text.
const MOST_BYTES: usize = 16 << 20;
const DEEPEST_NESTING: usize = 64;

/// An element that has just ended, or one around it.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    name: &'a str,
    attributes: &'a str,
    text: &'a str,
    tags: &'a str,
    ancestors: &'a [Tag],
}

/// Where an open element's start tag is in [`Document::tags`].
struct Tag {
    name: Range<usize>,
    end: usize,
}

impl Tag {
    fn element<'a>(&self, tags: &'a str, ancestors: &'a [Tag], text: &'a str) -> Element<'a> {
        Element { name: &tags[self.name.clone()], attributes: &tags[self.name.end..self.end], text, tags, ancestors }
    }
}

impl<'a> Element<'a> {
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Unescaped and trimmed. It is empty for an element that has children.
    pub fn text(&self) -> &'a str {
        self.text.trim_ascii()
    }

    /// The root's is 0.
    pub fn depth(&self) -> usize {
        self.ancestors.len()
    }

    pub fn parent(&self) -> Option<Element<'a>> {
        let (own, ancestors) = self.ancestors.split_last()?;
        Some(own.element(self.tags, ancestors, ""))
    }

    pub fn attribute(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut attributes = quick_xml::events::attributes::Attributes::new(self.attributes, 0);
        match attributes.with_checks(false).flatten().find(|attribute| attribute.key.0 == name)?.value {
            Cow::Borrowed(raw) => Some(unescape(raw).unwrap_or(raw.into())),
            owned => Some(owned),
        }
    }
}

/// Hands each element to `visit` when it ends, so children come before their parent.
///
/// Returns the root's name, which the caller should check because errors are printed as XML too,
/// or `None` if the input is blank.
pub fn read(input: &mut dyn BufRead, mut visit: impl FnMut(Element<'_>) -> Result<()>) -> Result<Option<String>> {
    let (mut document, mut bytes) = (Document::default(), Vec::new());
    loop {
        // Growing with what is left over keeps the time for one long element linear.
        let wanted = CHUNK.max(bytes.len());
        let last = input.take(wanted as u64).read_to_end(&mut bytes)? < wanted;
        // Cutting before a tag splits no character and no entity.
        let cut = if last { bytes.len() } else { memchr::memrchr(b'<', &bytes).unwrap_or(0) };
        // The strict conversion is many times faster than the lossy one.
        let chunk = str::from_utf8(&bytes[..cut]).map_or_else(|_| String::from_utf8_lossy(&bytes[..cut]), Cow::from);
        let unread = document.feed(&chunk, &mut visit)?.as_bytes().to_vec();
        bytes.splice(..cut, unread);
        ensure!(
            bytes.len().max(document.text.len()) < MOST_BYTES,
            "an element is longer than {} MiB",
            MOST_BYTES >> 20
        );
        if last {
            ensure!(bytes.is_empty() && document.open.is_empty(), "the XML ends early");
            return Ok(document.root);
        }
    }
}

#[derive(Default)]
struct Document {
    /// The start tags of the open elements, one after another.
    tags: String,
    open: Vec<Tag>,
    text: String,
    in_leaf: bool,
    root: Option<String>,
}

impl Document {
    /// Returns the end of `chunk` if that is unfinished markup.
    fn feed<'c>(&mut self, mut chunk: &'c str, visit: &mut impl FnMut(Element<'_>) -> Result<()>) -> Result<&'c str> {
        loop {
            // Nearly all of a listing is such elements, and they need none of the parser's three events.
            while let Some(PlainLeaf { tag, name_length, text, rest }) =
                PlainLeaf::parse(chunk).filter(|_| !self.open.is_empty())
            {
                let (name, attributes) = tag.split_at(name_length);
                visit(Element { name, attributes, text, tags: &self.tags, ancestors: &self.open })?;
                self.text.clear();
                (self.in_leaf, chunk) = (false, rest);
            }
            let mut reader = Reader::from_str(chunk);
            let config = reader.config_mut();
            (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) = (false, true, true);
            config.trim_text_start = !self.in_leaf;
            match reader.read_event() {
                Ok(Event::Start(tag)) => self.start(&tag, tag.name().0.len())?,
                Ok(Event::End(name)) => self.end(&name, visit)?,
                Ok(Event::Empty(tag)) => {
                    self.start(&tag, tag.name().0.len())?;
                    self.end(tag.name().0, visit)?;
                }
                Ok(Event::Text(text)) => self.add_text(&text)?,
                Ok(Event::CData(text)) => self.add_text(&text)?,
                Ok(Event::GeneralRef(name)) => match (resolve_xml_entity(&name), name.resolve_char_ref()) {
                    (Some(text), _) => self.add_text(text)?,
                    (_, Ok(Some(character))) => self.add_text(character.encode_utf8(&mut [0; 4]))?,
                    _ => self.add_text(&format!("&{};", &*name))?,
                },
                Ok(Event::Eof) => return Ok(""),
                Ok(_) => {}
                Err(quick_xml::Error::Syntax(_)) => return Ok(chunk),
                Err(error) => return Err(error.into()),
            }
            chunk = chunk.get(chunk.len() - reader.into_inner().len()..).context("the XML cannot be split")?;
        }
    }

    fn start(&mut self, tag: &str, name_length: usize) -> Result<()> {
        ensure!(self.open.len() < DEEPEST_NESTING, "the XML is nested more than {DEEPEST_NESTING} deep");
        let start = self.tags.len();
        self.tags.push_str(tag);
        self.open.push(Tag { name: start..start + name_length, end: self.tags.len() });
        self.text.clear();
        self.in_leaf = true;
        Ok(())
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        if self.in_leaf {
            self.text.push_str(text);
        } else if self.open.is_empty() && !text.trim().is_empty() {
            bail!("it is not XML: {:.200}", text.trim());
        }
        Ok(())
    }

    fn end(&mut self, name: &str, visit: &mut impl FnMut(Element<'_>) -> Result<()>) -> Result<()> {
        let Some(own) = self.open.pop() else { bail!("</{name:.100}> ends nothing") };
        let element = own.element(&self.tags, &self.open, &self.text);
        // A start tag's name ends at the first space, so `</JATASK:  1.>` must be cut there too.
        let name = name.split_ascii_whitespace().next().unwrap_or_default();
        ensure!(element.name() == name, "<{:.100}> is ended by </{name:.100}>", element.name());
        visit(element)?;
        if self.open.is_empty() {
            self.root = Some(name.to_owned());
        }
        self.tags.truncate(own.name.start);
        self.text.clear();
        self.in_leaf = false;
        Ok(())
    }
}

/// A leading `<name attributes>text</name>` with no entity in its text.
struct PlainLeaf<'c> {
    tag: &'c str,
    name_length: usize,
    text: &'c str,
    rest: &'c str,
}

impl<'c> PlainLeaf<'c> {
    fn parse(chunk: &'c str) -> Option<Self> {
        let inside = chunk.trim_ascii_start().strip_prefix('<')?;
        let (tag, rest) = inside.split_at(memchr::memchr(b'>', inside.as_bytes())?);
        let (text, rest) = rest[1..].split_at(memchr::memchr2(b'<', b'&', &rest.as_bytes()[1..])?);
        let closing = rest.strip_prefix("</")?;
        let name_length = match tag.as_bytes().last()? {
            // An odd number of quotation marks means that the `>` was inside a value.
            quote @ (b'"' | b'\'') if tag.bytes().filter(|byte| byte == quote).count() % 2 == 0 => {
                tag.bytes().position(|byte| byte == b' ')?
            }
            _ => tag.len(),
        };
        Some(Self { tag, name_length, text, rest: closing.strip_prefix(&tag[..name_length])?.strip_prefix('>')? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elements(mut bytes: &[u8]) -> Result<Vec<String>> {
        let mut seen = Vec::new();
        read(&mut bytes, |element| {
            let owner = element.parent().and_then(|parent| parent.attribute("k")).unwrap_or_default();
            seen.push(format!("{owner}/{}={}", element.name(), element.text()));
            Ok(())
        })?;
        Ok(seen)
    }

    #[test]
    fn children_come_first_and_see_their_parents_attributes() {
        let xml = b"<?xml version='1.0'?>\n<a j=\"1\" k='x&amp;y'>\n <b> 1 &lt; 2 &#65;</b>\n <c/>\n</a>\n";
        assert_eq!(elements(xml).unwrap(), ["x&y/b=1 < 2 A", "x&y/c=", "/a="]);
    }

    #[test]
    fn a_bracket_in_an_attribute_does_not_end_the_tag() {
        assert_eq!(elements(b"<a><b k='>'>1</b><b j='1' k='>x'>2</b></a>").unwrap(), ["/b=1", "/b=2", "/a="]);
    }

    #[test]
    fn raw_bytes_stray_ampersands_and_nameless_elements_are_read() {
        let xml = b"<a><><b>\x1b[0m\xff & &x;</b></></a>";
        assert_eq!(elements(xml).unwrap(), ["/b=\x1b[0m\u{fffd} & &x;", "/=", "/a="]);
    }

    #[test]
    fn a_name_with_spaces_is_ended_by_the_same_name() {
        let xml = b"<a><JATASK:       1.><b>2</b></JATASK:       1.></a>";
        assert_eq!(elements(xml).unwrap(), ["/b=2", "/JATASK:=", "/a="]);
        assert!(elements(b"<a><JATASK:  1.><b/></PETASK:  1.></a>").is_err());
    }

    #[test]
    fn output_cut_anywhere_is_an_error() {
        let xml = b"<a k='v'><b>text</b><c/></a>";
        for length in 1..xml.len() {
            assert!(elements(&xml[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn blank_input_has_no_root_and_a_message_is_not_xml() {
        assert_eq!(read(&mut &b" \n"[..], |_| Ok(())).unwrap(), None);
        assert!(elements(b"pbsnodes: Unknown node").unwrap_err().to_string().contains("Unknown node"));
    }

    #[test]
    fn elements_may_straddle_chunks() {
        let one = "<b>é &amp; <![CDATA[<<<<<<<<<>]]></b>";
        let seen =
            elements(format!("<a>{}<c>{}</c></a>", one.repeat(20_000), "x".repeat(3 * CHUNK)).as_bytes()).unwrap();
        assert_eq!(seen.iter().filter(|element| *element == "/b=é & <<<<<<<<<>").count(), 20_000);
        assert_eq!(seen[20_000].len(), 3 + 3 * CHUNK);
    }

    #[test]
    fn an_endless_element_is_refused() {
        let mut endless = std::io::BufReader::new(b"<a>".chain(std::io::repeat(b'x')));
        assert!(read(&mut endless, |_| Ok(())).unwrap_err().to_string().contains("longer than"));
    }

    #[test]
    fn no_input_panics() {
        let pieces: [&[u8]; 16] = [
            b"<a",
            b"</a>",
            b">",
            b"<",
            b"/",
            b" k='",
            b"'",
            b"&",
            b"#",
            b";",
            b"\xff",
            b"\xc3\xa9",
            b"<![CDATA[",
            b"<!--",
            b"<?",
            b"\xef\xbb\xbf",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..rng.usize(..12)).flat_map(|_| pieces[rng.usize(..16)]).copied().collect();
            let _ = elements(&bytes);
        }
    }
}
