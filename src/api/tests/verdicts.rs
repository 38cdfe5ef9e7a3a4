use super::*;
use crate::{Cause, Operation};

fn recorded(name: &str) -> Value {
    let path = format!("{}/tests/data/corpus/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_mutator_sees_the_facts_of_a_recorded_review() {
    let review = recorded("deployment-status");
    let sent = review["request"].clone();
    let mutator = move |request: Request| {
        assert_eq!((request.operation, request.dry_run), (Operation::Update, false));
        let Request { group, version, kind, resource, sub_resource, .. } = &request;
        assert_eq!(
            [group, version, kind, resource, sub_resource],
            ["apps", "v1", "Deployment", "deployments", "status"]
        );
        assert_eq!(
            json!([request.uid, request.namespace, request.name]),
            json!([sent["uid"], sent["namespace"], sent["name"]])
        );
        assert_eq!(request.user.username, sent["userInfo"]["username"]);
        assert_eq!(json!(request.user.groups), sent["userInfo"]["groups"]);
        assert_eq!(request.options.as_ref().unwrap().get(""), Ok(Some(sent["options"].clone())));
        let old = request.old_object.as_ref().unwrap();
        assert_eq!(old.get("/spec"), Ok(Some(sent["oldObject"]["spec"].clone())));
        assert_eq!(old.contains("/metadata/managedFields"), Ok(false));
        async { Ok(request.allow()) }
    };
    let admission = run(mutator, review.clone(), &Rules::default()).unwrap();
    assert!(admission.allowed && admission.patch.is_empty());
    assert_eq!(admission.object, review["request"]["object"]);
}

#[test]
fn a_denial_carries_its_code_message_warnings_and_annotations_but_no_edit() {
    let mutator = |mut request: Request| async {
        request.object.as_mut().unwrap().set("/a", 1)?;
        let denial = request.deny_with_code(422, "no \"latest\"\n");
        Ok(denial.with_warning("one").with_warning("two").with_audit_annotation("rule", "tags"))
    };
    let admission = run(mutator, recorded("pod-create"), &Rules::default()).unwrap();
    assert_eq!((admission.allowed, admission.code), (false, Some(422)));
    assert_eq!(admission.message.unwrap(), "no \"latest\"\n");
    assert_eq!(admission.warnings, ["one", "two"]);
    assert_eq!(json!(admission.audit_annotations), json!({"rule": "tags"}));
    assert!(admission.patch.is_empty());
}

#[test]
fn a_delete_has_only_the_old_object() {
    let mutator = |request: Request| async {
        assert!(request.object.is_none() && request.old_object.is_some());
        Ok(request.allow())
    };
    assert!(run(mutator, recorded("pod-delete"), &Rules::default()).unwrap().allowed);
}

#[test]
fn an_object_that_is_lost_or_invented_is_an_error() {
    let failure = |review: &str, misuse: fn(&mut Request)| {
        let mutator = move |mut request: Request| async move {
            misuse(&mut request);
            Ok(request.allow())
        };
        run(mutator, recorded(review), &Rules::default()).unwrap_err().to_string()
    };
    assert!(failure("pod-create", |request| request.object = None).contains("not put back"));
    assert!(failure("pod-delete", |it| it.object = it.old_object.take()).contains("given one"));
    let replace = |request: &mut Request| request.object.as_mut().unwrap().set("", 1).unwrap();
    assert!(failure("pod-create", replace).contains("not an object"));
}

#[test]
fn debug_output_holds_no_value_of_an_object() {
    let printed = format!("{:?}", object(json!({"data": "hunter2"})));
    assert!(printed.starts_with("Object") && !printed.contains("hunter2"), "{printed}");
}

#[test]
fn an_invalid_object_is_refused_in_the_api_servers_words() {
    let denial = |review, causes: Vec<Cause>| {
        let mutator =
            move |request: Request| std::future::ready(Ok(request.deny_invalid(causes.clone())));
        run(mutator, review, &Rules::default()).unwrap()
    };
    let review = |group| json!({"operation": "DELETE", "name": "web", "kind": {"group": group, "kind": "Job"}});
    let causes = vec![Cause::required("spec.a", "no default"), Cause::forbidden("spec.b", "fixed")];
    let two = denial(review("batch"), causes.clone());
    assert_eq!(
        (two.code, two.reason.as_deref(), &two.causes),
        (Some(422), Some("Invalid"), &causes)
    );
    assert_eq!(
        two.message.unwrap(),
        r#"Job.batch "web" is invalid: [spec.a: no default, spec.b: fixed]"#
    );
    let none = denial(review(""), Vec::new());
    assert_eq!((none.allowed, none.message.unwrap().as_str()), (false, r#"Job "web" is invalid"#));
}

#[test]
fn the_kind_and_resource_as_sent_default_to_those_that_are_shown() {
    let report = |request: Request| async {
        let (kind, resource) = (request.request_kind(), request.request_resource());
        let parts = [
            kind.group,
            kind.version,
            kind.kind,
            resource.group,
            resource.version,
            resource.resource,
        ];
        Ok(request.allow().with_warning(parts.join(" ")))
    };
    let seen = |review: &Value| run(report, review.clone(), &Rules::default()).unwrap().warnings;
    let mut review = recorded("deployment-scale");
    review["request"]["requestKind"]["version"] = json!("v2");
    review["request"]["requestResource"]["version"] = json!("v3");
    assert_eq!(seen(&review), ["autoscaling v2 Scale apps v3 deployments"]);
    review["request"]["requestKind"] = Value::Null;
    review["request"].as_object_mut().unwrap().remove("requestResource");
    assert_eq!(seen(&review), ["autoscaling v1 Scale apps v1 deployments"]);
}
