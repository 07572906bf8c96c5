// Package hub downloads published models from the Hugging Face Hub, or from a mirror of it.
//
// A model's name is hf://OWNER/NAME, optionally followed by /PATH and @REVISION:
//
//	client, err := hub.FromEnvironment()
//	file, err := client.Model(ctx, "hf://Xenova/all-MiniLM-L6-v2")
//	model, err := graph.Open(file.Path)
//	tokens, err := tokenizer.Open(hub.Find(file.Path, "tokenizer.json"))
//
// Files go to the cache of Python's huggingface_hub, under its locks, so neither downloads what the
// other has. No other package of this module reaches the hub.
package hub
