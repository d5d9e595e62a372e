//! The form for a new task: its prompt, and a line for each option.

use crossterm::event::{KeyCode, KeyEvent};
use lemon_omp_present::format::{self, WARN, paint};
use lemon_omp_protocol::api::Task;
use lemon_omp_protocol::api::params::AddTasks;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Text;

use super::submit;
use super::task_options::{self, TaskOption};
use crate::drafts::{Drafts, RequestKeys, Topic};
use crate::panel::Panel;
use crate::text::wrap;
use crate::widgets::{KeyHints, RowWindow, TextField, boxed, submits};

const LABEL_WIDTH: u16 = 17;

pub struct TaskForm {
    prompt: TextField,
    options: Vec<(TaskOption, TextField)>,
    /// The option that has the keys. With none, the prompt has them.
    focus: Option<usize>,
    top: usize,
    keys: RequestKeys,
}

impl TaskForm {
    pub fn new(drafts: &mut Drafts) -> Self {
        let prompt = TextField::new(&drafts.take(&Topic::Prompt));
        let with_field = |option: TaskOption| {
            let field = TextField::for_one_line(&drafts.take(&Topic::Option(option.name.clone())));
            (option, field)
        };
        let options = task_options::all().into_iter().map(with_field).collect();
        Self { prompt, options, focus: None, top: 0, keys: drafts.keys.clone() }
    }

    fn typed(&self) -> Vec<(Topic, String)> {
        let options = self.options.iter().map(|(option, field)| (Topic::Option(option.name.clone()), field.typed()));
        options.chain([(Topic::Prompt, self.prompt.typed())]).collect()
    }

    pub fn leave(&self, drafts: &mut Drafts) {
        for (topic, text) in self.typed() {
            drafts.keep(topic, text);
        }
    }

    pub fn paste(&mut self, text: &str) {
        match self.focus {
            Some(option) => self.options[option].1.paste(&text.trim().replace(['\r', '\n'], " ")),
            None => self.prompt.paste(text),
        }
    }

    pub fn press(&mut self, panel: &mut Panel, key: KeyEvent) {
        let count = self.options.len();
        match (key.code, self.focus) {
            _ if submits(key) => {
                if let Err(refusal) = self.add(panel) {
                    panel.complain(&refusal);
                }
            }
            (KeyCode::Tab, None) => self.focus = Some(0),
            (KeyCode::BackTab, None) => self.focus = count.checked_sub(1),
            (KeyCode::Tab | KeyCode::Down, Some(option)) => self.focus = Some(option + 1).filter(|next| *next < count),
            (KeyCode::BackTab | KeyCode::Up, Some(option)) => self.focus = option.checked_sub(1),
            (KeyCode::Enter, Some(_)) => {}
            (_, Some(option)) => self.options[option].1.press(key),
            (_, None) => self.prompt.press(key),
        }
    }

    fn add(&self, panel: &mut Panel) -> Result<(), String> {
        let prompt = self.prompt.typed().parse().map_err(|rule| format!("the prompt {rule}"))?;
        let arguments = self.options.iter().flat_map(|(option, field)| option.arguments(&field.typed())).collect();
        let task = task_options::task(arguments, prompt, &panel.cwd)?;
        let typed = self.typed();
        let idempotency_key = self.keys.of(&task);
        submit(panel, AddTasks { tasks: vec![task], idempotency_key }, move |panel, added| {
            for (topic, text) in &typed {
                panel.drafts.forget_sent(topic, text);
            }
            panel.message = added.tasks.iter().map(receipt).collect();
        });
        Ok(())
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
        let prompt_height = area.height.saturating_sub(self.options.len() as u16 + 5).max(6);
        let [above, below] = Layout::vertical([Length(prompt_height), Fill(1)]).areas(area);
        let inside = boxed(frame, above, &format!("New task in {}", format::path(cwd)), "");
        self.prompt.show_cursor(self.focus.is_none());
        self.prompt.draw(frame, inside);

        let corner = self.focus.map(|option| format!("{} of {}", option + 1, self.options.len()));
        let inside = boxed(frame, below, "Options", &corner.unwrap_or_default());
        let [options_area, help_area] = Layout::vertical([Fill(1), Length(2)]).spacing(1).areas(inside);
        self.draw_options(frame, options_area);
        let help = self.focus.map_or("An empty option is left to the settings", |at| &self.options[at].0.help);
        frame.render_widget(Text::from(wrap(help, help_area.width, 0)).dim(), help_area);
        "Enter add, Tab next field, Alt-Enter new line, Esc keep as a draft"
    }

    fn draw_options(&mut self, frame: &mut Frame, area: Rect) {
        let mut window = RowWindow { top: self.top, selected: self.focus.unwrap_or(0), count: self.options.len() };
        window.fit(usize::from(area.height).max(1));
        self.top = window.top;
        for (line, (number, (option, field))) in area.rows().zip(self.options.iter_mut().enumerate().skip(window.top)) {
            let has_focus = self.focus == Some(number);
            let [label_area, field_area] = Layout::horizontal([Length(LABEL_WIDTH), Fill(1)]).areas(line);
            let label =
                if has_focus { format!("› {}", option.name).bold() } else { format!("  {}", option.name).dim() };
            frame.render_widget(label, label_area);
            field.show_cursor(has_focus);
            field.draw(frame, field_area);
        }
    }
}

fn receipt(task: &Task) -> String {
    match &task.check_command {
        Some(command) => paint(format::GOOD, format!("added {}, to be checked with: {command}", task.label())),
        None => paint(WARN, format!("added {} with no check, so its work will be unchecked", task.label())),
    }
}
