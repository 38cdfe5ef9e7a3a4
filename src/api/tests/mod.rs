//! Mutators, through the same call that their authors test them with.

mod pointers;
mod typed;
mod values;
mod verdicts;

use serde_json::{Value, json};

use crate::{Admission, BoxError, Error, Mutator, Object, Request, Rules, admit};

fn run(mutator: impl Mutator, request: Value, rules: &Rules) -> Result<Admission, BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admit(&mutator, request, rules))
}

fn admitted_under(
    rules: &Rules,
    object: Value,
    edit: impl Fn(&mut Object) -> Result<(), Error> + Send + Sync + 'static,
) -> Result<Admission, BoxError> {
    let mutator = move |mut request: Request| {
        let edited = edit(request.object.as_mut().unwrap());
        async move { Ok(edited.map(|()| request.allow())?) }
    };
    run(mutator, json!({"operation": "CREATE", "object": object}), rules)
}

fn edited(
    object: Value,
    edit: impl Fn(&mut Object) -> Result<(), Error> + Send + Sync + 'static,
) -> Value {
    admitted_under(&Rules::default(), object, edit).unwrap().object
}

fn ops(admission: &Admission) -> Value {
    serde_json::from_str(admission.patch.as_str()).unwrap()
}

fn object(value: Value) -> Object {
    Object::new(super::typed::encode(&value).unwrap())
}
