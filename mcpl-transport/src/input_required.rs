//! A stateless server may answer a tool call by asking for it again, with its own state and answers to its questions.

use std::collections::BTreeMap;

use mcpl_proto::{RpcError, from_raw};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

const MAX_ROUNDS: u32 = 10;

/// A tool call that can be made again.
pub(crate) struct Rounds {
    params: Box<RawValue>,
    made: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interim<'a> {
    result_type: String,
    #[serde(borrow)]
    request_state: Option<&'a RawValue>,
    #[serde(borrow)]
    input_requests: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Question {
    method: String,
}

impl Rounds {
    pub fn new(params: Box<RawValue>) -> Self {
        Self { params, made: 1 }
    }

    pub fn has_repeated(&self) -> bool {
        self.made > 1
    }

    /// The params with which to call again, or `None` if `result` is the call's own.
    pub fn next(&mut self, result: &RawValue) -> Result<Option<Box<RawValue>>, RpcError> {
        let Some(interim) = from_raw::<Interim>(result).filter(|interim| interim.result_type != "complete") else {
            return Ok(None);
        };
        let unfinished =
            |why: String| RpcError { message: format!("The call did not finish: {why}"), ..RpcError::default() };
        if interim.result_type != "input_required" {
            return Err(unfinished(format!("its result has the unknown type \"{:.40}\"", interim.result_type)));
        }
        if self.made == MAX_ROUNDS {
            return Err(unfinished(format!("the server asked for it again {MAX_ROUNDS} times")));
        }
        self.made += 1;

        let questions: BTreeMap<String, Question> = interim.input_requests.and_then(from_raw).unwrap_or_default();
        if let Some(question) = questions.values().find(|question| question.method != "elicitation/create") {
            return Err(unfinished(format!("it needs {:.40}, which this host does not offer", question.method)));
        }
        // Nobody is there to fill in a form, which is what "cancel" tells the server.
        let answers = BTreeMap::from_iter(questions.keys().map(|name| (name, json!({ "action": "cancel" }))));
        let answers = to_raw_value(&answers).ok().filter(|_| !questions.is_empty());
        let mut params: BTreeMap<String, &RawValue> = from_raw(&self.params).unwrap_or_default();
        params.extend(interim.request_state.map(|state| ("requestState".to_owned(), state)));
        params.extend(answers.as_deref().map(|answers| ("inputResponses".to_owned(), answers)));
        to_raw_value(&params).map(Some).map_err(|error| unfinished(error.to_string()))
    }
}
