//! Where speech stands in its Markdown: at the start of a line or not, and in code or not.

const SHORTEST_FENCE: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Position {
    /// Whether the line has anything but spaces so far.
    is_mid_line: bool,
    /// The backticks or tildes that were passed last, while more of them may follow.
    run: Option<Run>,
    code: Option<Code>,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

#[derive(Clone, Copy, Debug)]
struct Code {
    opener: Run,
    has_line_break: bool,
}

impl Position {
    pub fn is_line_start(&self) -> bool {
        !self.is_mid_line
    }

    pub fn is_in_code(&self) -> bool {
        self.code.is_some()
    }

    /// Call it before judging `next`: a run opens or closes code only once something else follows it.
    pub fn look_at(&mut self, next: char) {
        let Some(run) = self.run.take_if(|run| run.mark != next) else { return };
        match self.code {
            Some(code) if code.is_closed_by(run, next) => self.code = None,
            None if run.opens_code() => self.code = Some(Code { opener: run, has_line_break: false }),
            _ => {}
        }
    }

    /// Moves past a character that is spoken.
    pub fn pass(&mut self, spoken: char) {
        if matches!(spoken, '`' | '~') {
            self.run.get_or_insert(Run { mark: spoken, length: 0, starts_line: !self.is_mid_line }).length += 1;
        }
        if spoken == '\n' {
            self.is_mid_line = false;
            // Inline code ends with its line, so that a stray backtick does not turn the filter off.
            self.code = self.code.filter(Code::is_fence).map(|code| Code { has_line_break: true, ..code });
        } else if !spoken.is_whitespace() {
            self.is_mid_line = true;
        }
    }
}

impl Run {
    fn opens_code(self) -> bool {
        self.mark == '`' || (self.starts_line && self.length >= SHORTEST_FENCE)
    }
}

impl Code {
    fn is_fence(&self) -> bool {
        self.opener.length >= SHORTEST_FENCE
    }

    fn is_closed_by(&self, run: Run, next: char) -> bool {
        if run.mark != self.opener.mark {
            return false;
        }
        if !self.has_line_break {
            return run.length == self.opener.length;
        }
        // Chat services also let a fence close at the end of a line of code.
        run.length >= self.opener.length && (run.starts_line || matches!(next, '\r' | '\n'))
    }
}
