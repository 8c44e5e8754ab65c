//! A two-way JSON-RPC peer for MCPL hosts and servers, over stdio, WebSocket or memory
