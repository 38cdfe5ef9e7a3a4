// Command diffs times Go's JSON Patch generators on two files, from bytes to bytes.
//
// Usage: diffs SECONDS BEFORE AFTER. It prints one JSON line per library.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"
	"time"

	"github.com/wI2L/jsondiff"
	"gomodules.xyz/jsonpatch/v2"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: diffs SECONDS BEFORE AFTER")
	}
	budget := must(time.ParseDuration(os.Args[1] + "s"))
	before, after := must(os.ReadFile(os.Args[2])), must(os.ReadFile(os.Args[3]))

	report("gomodules/jsonpatch", budget, func() any { return must(jsonpatch.CreatePatch(before, after)) })
	report("wI2L/jsondiff", budget, func() any {
		return must(jsondiff.CompareJSON(before, after, jsondiff.LCS(), jsondiff.Rationalize()))
	})
}

func report(library string, budget time.Duration, diff func() any) {
	var patch []byte
	var times []time.Duration
	for begin := time.Now(); len(times) == 0 || time.Since(begin) < budget; {
		start := time.Now()
		patch = must(json.Marshal(diff()))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	line := map[string]any{"name": library, "seconds": times[len(times)/2].Seconds(), "patch": string(patch)}
	must(os.Stdout.Write(append(must(json.Marshal(line)), '\n')))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
