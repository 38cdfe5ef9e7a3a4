//! One HTML page that needs no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// `body` with the head and the style sheet around it.
pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) }
            main { (body) }
        }
    };
    page.into_string() + "\n"
}
