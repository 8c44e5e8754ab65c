use std::sync::Arc;

use mcpl_transport::{Endpoint, Link, ServerSpec, Token};

fn with_token(token: Token) -> Endpoint {
    Endpoint::Url { url: "ws://127.0.0.1:1".into(), token: Some(token), bearer: false }
}

fn plain_endpoints() -> Vec<Endpoint> {
    let command = |env: &[(String, String)], inherit_env| Endpoint::Command {
        program: "a".into(),
        args: vec!["x".into()],
        cwd: None,
        env: env.iter().cloned().collect(),
        inherit_env,
    };
    vec![
        command(&[], false),
        command(&[], true),
        command(&[("A".into(), "1".into())], false),
        Endpoint::Command {
            program: "a".into(),
            args: vec!["x".into()],
            cwd: Some("elsewhere".into()),
            env: Default::default(),
            inherit_env: false,
        },
        Endpoint::command("a", ["y"]),
        Endpoint::command("b", ["x"]),
        Endpoint::url("ws://127.0.0.1:1"),
        Endpoint::url("ws://127.0.0.1:2"),
        Endpoint::Url { url: "ws://127.0.0.1:1".into(), token: None, bearer: true },
        with_token("one".to_owned().into()),
        with_token("two".to_owned().into()),
    ]
}

#[test]
fn specs_that_were_built_apart_are_equal_only_if_all_their_data_is() {
    for (row, one) in plain_endpoints().into_iter().enumerate() {
        for (column, other) in plain_endpoints().into_iter().enumerate() {
            let are_equal = ServerSpec::new("s", one.clone()) == ServerSpec::new("s", other);
            assert_eq!(are_equal, row == column, "{row} and {column}");
        }
    }
}

#[test]
fn an_endpoint_with_a_function_equals_only_its_clones() {
    let makers: [fn() -> Endpoint; 2] =
        [|| Endpoint::Custom(Arc::new(|| Link::pair().0)), || with_token(Token::from_fn(String::new))];
    for make in makers {
        let endpoint = make();
        assert_eq!(endpoint, endpoint.clone());
        assert_ne!(endpoint, make());
    }
}
