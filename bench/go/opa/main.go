// Command opa is a validating webhook made as Gatekeeper is: controller-runtime's server, and OPA as a library.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/go-logr/logr/funcr"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/util"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"gomodules.xyz/jsonpatch/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

//go:embed pods.rego
var policy string

func main() {
	var options webhook.Options
	flag.StringVar(&options.Host, "host", "127.0.0.1", "address to listen on")
	flag.IntVar(&options.Port, "port", 9443, "port to listen on")
	flag.StringVar(&options.CertDir, "certs", ".", "directory with tls.crt and tls.key")
	flag.Parse()
	logf.SetLogger(funcr.New(func(prefix, args string) { log.Println(prefix, args) }, funcr.Options{}))

	ctx := context.Background()
	query, err := rego.New(rego.Query("data.pods.denial"), rego.Module("pods.rego", policy)).PrepareForEval(ctx)
	if err != nil {
		log.Fatal(err)
	}
	server := webhook.NewServer(options)
	server.Register("/validate", &admission.Webhook{Handler: validate(query)})
	server.Register("/mutate", &admission.Webhook{Handler: mutate(query)})
	// On the mux itself, since Register would count each scrape as a review.
	server.WebhookMux().Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	log.Fatal(server.Start(ctx))
}

// validate evaluates the compiled policy once, with the whole request as its input.
func validate(query rego.PreparedEvalQuery) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		denial, err := evaluate(ctx, query, req)
		switch {
		case err != nil:
			return admission.Errored(http.StatusInternalServerError, err)
		case denial != "":
			return admission.Denied(denial)
		default:
			return admission.Allowed("")
		}
	}
}

// mutate labels a pod that the policy allows.
func mutate(query rego.PreparedEvalQuery) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		if response := validate(query)(ctx, req); !response.Allowed {
			return response
		}
		return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/labels/hooktrim.test~1mutated", "true"))
	}
}

func evaluate(ctx context.Context, query rego.PreparedEvalQuery, req admission.Request) (string, error) {
	text, err := json.Marshal(req.AdmissionRequest)
	if err != nil {
		return "", err
	}
	var input any
	if err := util.UnmarshalJSON(text, &input); err != nil {
		return "", err
	}
	results, err := query.Eval(ctx, rego.EvalInput(input))
	if err != nil {
		return "", err
	}
	if len(results) != 1 {
		return "", fmt.Errorf("the policy gave %d results", len(results))
	}
	return fmt.Sprint(results[0].Expressions[0].Value), nil
}
