//! Lines that differ only in their digits have their parts in the same places. Most lines of a log
//! repeat an earlier one in this way, and then only their time has to be read.

use std::ops::Range;

use foldhash::HashMap;

use super::{Layout, SyslogBody, Times, ids, with_fraction_of};
use crate::record::{Field, Level, Record};
use crate::scan::{self, range_of};
use cairn_core::time::Nanos;

/// Where lines seldom repeat, no time is spent on learning more of them than this.
const MOST_FORMS: usize = 1_024;

/// The forms of the lines of one chunk.
#[derive(Default)]
pub struct Forms {
    known: HashMap<u64, Form>,
    fields: Vec<(Name, Place)>,
}

/// Where a part lies in its line. It is small, so that the forms stay in the processor's cache.
#[derive(Clone, Copy, Default)]
struct Place {
    start: u16,
    end: u16,
}

impl Place {
    fn of(part: &str, line: &str) -> Option<Self> {
        let at = if part.is_empty() { 0..0 } else { range_of(part, line)? };
        Some(Self { start: at.start.try_into().ok()?, end: at.end.try_into().ok()? })
    }

    #[inline]
    fn text(self, line: &str) -> &str {
        line.get(self.start.into()..self.end.into()).unwrap_or_default()
    }
}

struct Form {
    time: Place,
    /// A second time, which gives the first its fraction.
    finer_time: Option<Place>,
    level: Level,
    service: Place,
    namespace: Place,
    instance: Place,
    message: Place,
    /// Among those of all forms.
    fields: Range<u32>,
    syslog_body: Option<(Place, usize)>,
}

enum Name {
    Written(Place),
    Given(&'static str),
}

/// The names that a header's columns are given. No other is needed for a form.
const GIVEN: [&str; 6] = ["pid", "context", "thread", "logger", "caller", "msg"];

impl Forms {
    /// As [`Layout::parse`], for a record and fields that are still empty.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        layout: &Layout,
        line: &'a str,
        record: &mut Record<'a>,
        fields: &mut Vec<Field<'a>>,
    ) -> Option<SyslogBody<'a>> {
        let hash = scan::hash_without_digits(line.as_bytes(), 0);
        let known = self.known.get(&hash);
        let Some((form, time)) = known.and_then(|form| Some((form, form.time(layout, line)?)))
        else {
            let (body, times) = layout.take_apart(line, record, fields);
            let known_fields = self.fields.len();
            if self.known.len() < MOST_FORMS
                && let Some(form) = self.form(line, record, fields, times, body)
                && form.time(layout, line) == record.time
            {
                self.known.insert(hash, form);
            } else {
                self.fields.truncate(known_fields);
            }
            return body;
        };
        let at = |place: &Place| place.text(line);
        (record.time, record.level, record.message) = (Some(time), form.level, at(&form.message));
        (record.service, record.instance) = (at(&form.service), at(&form.instance));
        record.namespace.name = at(&form.namespace);
        for (name, value) in &self.fields[form.fields.start as usize..form.fields.end as usize] {
            let name = match name {
                Name::Written(name) => at(name),
                Name::Given(name) => name,
            };
            fields.push((name.into(), at(value).into()));
        }
        if layout.may_have_trace_ids {
            ids::find(line, record);
        }
        let (text, header_fields) = form.syslog_body.as_ref()?;
        Some(SyslogBody { text: at(text), header_fields: *header_fields })
    }

    fn form(
        &mut self,
        line: &str,
        record: &Record<'_>,
        fields: &[Field<'_>],
        times: Option<Times<'_>>,
        body: Option<SyslogBody<'_>>,
    ) -> Option<Form> {
        let at = |part: &str| Place::of(part, line);
        let (times, start) = (times?, self.fields.len());
        // With other digits, an earlier number could be the time.
        let time =
            at(times.first).filter(|time| !line[..time.start.into()].contains(char::is_numeric))?;
        for (name, value) in fields {
            let given = || GIVEN.into_iter().find(|given| given == name).map(Name::Given);
            self.fields.push((at(name).map(Name::Written).or_else(given)?, at(value)?));
        }
        Some(Form {
            time,
            finer_time: times.finer.and_then(at),
            level: record.level,
            service: at(record.service)?,
            namespace: at(record.namespace.name)?,
            instance: at(record.instance)?,
            message: at(record.message)?,
            fields: start as u32..self.fields.len() as u32,
            syslog_body: body.and_then(|body| Some((at(body.text)?, body.header_fields))),
        })
    }
}

impl Form {
    /// Nothing if the digits of this line make no time.
    #[inline]
    fn time(&self, layout: &Layout, line: &str) -> Option<Nanos> {
        let read = |at: &Place| {
            let stamp = layout.calendar.stamp(line.as_bytes().get(at.start.into()..)?)?;
            (stamp.len == usize::from(at.end - at.start)).then_some(stamp.time)
        };
        match &self.finer_time {
            None => read(&self.time),
            Some(finer) => Some(with_fraction_of(read(&self.time)?, read(finer)?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::time::Calendar;

    /// Each with whether its form can be learnt.
    const LINES: [(&str, bool); 16] = [
        ("2024-03-25 14:22:01,123 4711 INFO [pool-2] shop.Till: paid 12", true),
        ("Mar 25 14:22:01 web-1 kubelet[81]: E0325 14:22:01.000000 81 pod.go:12] lost", false),
        ("Mar 25 14:22:01 web-1 sshd[81]: lost 2", true),
        ("E0325 14:22:01.619632 1952 main.cc:253] lost 3", true),
        ("time=2024-03-25T14:22:01Z level=warn app=s3 namespace=eu1 ipv4=7 msg=\"slow 5\"", true),
        ("- 1711376521 R02 2024-03-25-14.22.01.363779 R02 INFO parity 4", true),
        ("2024-03-25T14:22:01Z INFO paid trace_id=1234567890123456 span_id=0000000000000001", true),
        ("time=2024-03-25T14:22:01Z level=30 msg=paid", false),
        ("<11>Mar 25 14:22:01 web-1 shop[7]: lost", false),
        ("<11>1 2024-03-25T14:22:01Z web-1 shop 7 - - lost", false),
        ("[2024-03-25T14:22:01.000Z] \"GET / HTTP/1.1\" 503 - 0 9", false),
        ("2024-03-25 14:22:01 INFO [shop,0000000000000001,0000000000000002] a.Till : paid", false),
        ("2024-02-30 14:22:01 2024-03-25 14:22:01 INFO paid", false),
        ("0001-01-01T00:00:00Z ERROR lost", false),
        ("ts=2024-03-25T14:22:01Z status=200 msg=served", false),
        ("ERROR lost 3", false),
    ];

    fn parts(line: &str, forms: &mut Forms) -> String {
        let (mut record, mut fields) = (Record::default(), Vec::new());
        let layout = Layout { late_time: true, ..Layout::new(Calendar::ANY) };
        let body = forms.parse(&layout, line, &mut record, &mut fields);
        format!("{record:?} {fields:?} {:?}", body.map(|body| (body.text, body.header_fields)))
    }

    #[test]
    fn a_form_is_learnt_only_where_no_number_but_the_time_matters() {
        for (line, is_learnt) in LINES {
            let mut forms = Forms::default();
            assert_eq!(parts(line, &mut forms), parts(line, &mut forms));
            assert_eq!(forms.known.len(), usize::from(is_learnt), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2_000, ..Default::default() })]

        #[test]
        fn a_line_with_other_digits_reads_as_it_would_alone(
            (line, _) in prop::sample::select(&LINES[..]),
            changes in prop::collection::vec((any::<prop::sample::Index>(), b'0'..=b'9'), 1..4),
        ) {
            let (mut other, mut forms) = (line.as_bytes().to_vec(), Forms::default());
            let mut digits: Vec<_> = other.iter_mut().filter(|byte| byte.is_ascii_digit()).collect();
            changes.iter().for_each(|(place, digit)| **place.get_mut(&mut digits) = *digit);
            let other = String::from_utf8(other).unwrap();
            parts(line, &mut forms);
            prop_assert_eq!(parts(&other, &mut forms), parts(&other, &mut Forms::default()));
        }
    }
}
