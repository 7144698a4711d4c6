// The helpers that generated code calls. Runtime.cpp copies those that a module
// needs into it. They use libc alone. Those that run once per chunk or tape are
// `optimize_none`: optimising them costs a small file more than its derivative.

// A tape is a bump allocator over a list of chunks, newest first. The cursor
// and the end are multiples of 8. Until there is a chunk, they may lie on the
// stack. LowerTapeOps.cpp shares this layout.
//   0 the caller's word   1 cursor   2 end   3 chunks   4 deferred frees
//   5 bytes used in all chunks but the newest   6 whether it is detached
// A thread's own tape has a function in word 6, which gives it storage. That and
// this layout are in Parallel/Runtime.
!tape = !llvm.struct<(ptr, ptr, ptr, ptr, ptr, i64, i64)>
// The previous chunk and this one's size, header included. Storage follows.
!chunk = !llvm.struct<(ptr, i64)>
// The previous entry and a function that takes this one. Its operands follow.
!deferred = !llvm.struct<(ptr, ptr)>
!ptr = !llvm.ptr

llvm.func @malloc(i64) -> !ptr
llvm.func @free(!ptr)
llvm.func @madvise(!ptr, i64, i32) -> i32
llvm.func @__errno_location() -> !ptr
llvm.func @exit(i32)
llvm.func @dprintf(i32, !ptr, ...) -> i32
llvm.func @pthread_key_create(!ptr, !ptr) -> i32
llvm.func @pthread_key_delete(i32) -> i32
llvm.func @pthread_getspecific(i32) -> !ptr
llvm.func @pthread_setspecific(i32, !ptr) -> i32

// Never defined: see Unwinding.cpp.
llvm.func @__ad_unwind_scope()

llvm.mlir.global private unnamed_addr constant @__ad_line_format("%s\0A\00")
llvm.mlir.global private unnamed_addr constant @__ad_no_memory(
    "error: out of memory for the tape of a derivative; differentiate fewer steps at a time\00")

llvm.func linkonce_odr hidden @__ad_fail(%message: !ptr)
    attributes {no_inline, optimize_none, no_unwind, passthrough = ["cold", "noreturn"]} {
  %stderr = arith.constant 2 : i32
  %status = arith.constant 1 : i32
  %format = llvm.mlir.addressof @__ad_line_format : !ptr
  llvm.call @dprintf(%stderr, %format, %message) vararg(!llvm.func<i32 (i32, ptr, ...)>)
      : (i32, !ptr, !ptr) -> i32
  llvm.call @exit(%status) : (i32) -> ()
  llvm.unreachable
}

llvm.func linkonce_odr hidden @__ad_allocate(%bytes: i64) -> !ptr
    attributes {no_inline, optimize_none, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %limit = arith.constant 0x1000000000000000 : i64
  %possible = arith.cmpi ult, %bytes, %limit : i64
  cf.cond_br %possible, ^try, ^fail
^try:
  %memory = llvm.call @malloc(%bytes) : (i64) -> !ptr
  %failed = llvm.icmp "eq" %memory, %null : !ptr
  cf.cond_br %failed, ^fail, ^done
^fail:
  %message = llvm.mlir.addressof @__ad_no_memory : !ptr
  llvm.call @__ad_fail(%message) : (!ptr) -> ()
  llvm.unreachable
^done:
  llvm.return %memory : !ptr
}

// The key of each thread's cached chunk, or -1 until there is one.
llvm.mlir.global linkonce_odr hidden @__ad_cache_key(-1 : i32) {alignment = 4 : i64} : i32

// Gives -1 if libc has no key left. The destructor is libc's, because one of
// ours would dangle after dlclose.
llvm.func linkonce_odr hidden @__ad_get_cache_key() -> i32
    attributes {no_inline, optimize_none, no_unwind} {
  %none = arith.constant -1 : i32
  %ok = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %slot = llvm.alloca %c1 x i32 : (i32) -> !ptr
  %shared = llvm.mlir.addressof @__ad_cache_key : !ptr
  %known = llvm.load %shared atomic acquire {alignment = 4 : i64} : !ptr -> i32
  %missing = arith.cmpi eq, %known, %none : i32
  cf.cond_br %missing, ^create, ^done(%known : i32)
^create:
  %free = llvm.mlir.addressof @free : !ptr
  %status = llvm.call @pthread_key_create(%slot, %free) : (!ptr, !ptr) -> i32
  %created = arith.cmpi eq, %status, %ok : i32
  cf.cond_br %created, ^publish, ^done(%none : i32)
^publish:
  %ours = llvm.load %slot : !ptr -> i32
  %race = llvm.cmpxchg %shared, %none, %ours acq_rel acquire : !ptr, i32
  %won = llvm.extractvalue %race[1] : !llvm.struct<(i32, i1)>
  cf.cond_br %won, ^done(%ours : i32), ^lost
^lost:
  llvm.call @pthread_key_delete(%ours) : (i32) -> i32
  %theirs = llvm.extractvalue %race[0] : !llvm.struct<(i32, i1)>
  cf.br ^done(%theirs : i32)
^done(%key: i32):
  llvm.return %key : i32
}

// Puts a chunk or null in the thread's slot, and gives the caller what is left
// over: the old content, or the new one if it could not be stored.
llvm.func linkonce_odr hidden @__ad_swap_cache(%new: !ptr) -> !ptr
    attributes {no_inline, optimize_none, no_unwind} {
  %none = arith.constant -1 : i32
  %ok = arith.constant 0 : i32
  %key = llvm.call @__ad_get_cache_key() : () -> i32
  %usable = arith.cmpi ne, %key, %none : i32
  %left = scf.if %usable -> !ptr {
    %old = llvm.call @pthread_getspecific(%key) : (i32) -> !ptr
    %status = llvm.call @pthread_setspecific(%key, %new) : (i32, !ptr) -> i32
    %stored = arith.cmpi eq, %status, %ok : i32
    %other = arith.select %stored, %old, %new : !ptr
    scf.yield %other : !ptr
  } else {
    scf.yield %new : !ptr
  }
  llvm.return %left : !ptr
}

llvm.func linkonce_odr hidden @__ad_chunk_size(%chunk: !ptr) -> i64
    attributes {no_inline, optimize_none, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %exists = llvm.icmp "ne" %chunk, %null : !ptr
  %size = scf.if %exists -> i64 {
    %at = llvm.getelementptr %chunk[0, 1] : (!ptr) -> !ptr, !chunk
    %stored = llvm.load %at : !ptr -> i64
    scf.yield %stored : i64
  } else {
    scf.yield %zero : i64
  }
  llvm.return %size : i64
}

// The bytes that the tape has handed out, plus a header for each chunk.
llvm.func linkonce_odr hidden @__ad_tape_used(%tape: !ptr) -> i64
    attributes {no_inline, optimize_none, no_unwind} {
  %cursorAt = llvm.getelementptr %tape[0, 1] : (!ptr) -> !ptr, !tape
  %chunksAt = llvm.getelementptr %tape[0, 3] : (!ptr) -> !ptr, !tape
  %earlierAt = llvm.getelementptr %tape[0, 5] : (!ptr) -> !ptr, !tape
  %cursor = llvm.load %cursorAt : !ptr -> i64
  %start = llvm.load %chunksAt : !ptr -> i64
  %earlier = llvm.load %earlierAt : !ptr -> i64
  %zero = arith.constant 0 : i64
  %hasChunk = arith.cmpi ne, %start, %zero : i64
  %distance = arith.subi %cursor, %start : i64
  %newest = arith.select %hasChunk, %distance, %zero : i64
  %used = arith.addi %earlier, %newest : i64
  llvm.return %used : i64
}

llvm.func linkonce_odr hidden @__ad_tape_create() -> !ptr attributes {no_unwind} {
  %size = arith.constant 56 : i64
  %true = arith.constant 1 : i64
  %tape = llvm.call @__ad_allocate(%size) : (i64) -> !ptr
  %empty = llvm.mlir.zero : !tape
  %detached = llvm.insertvalue %true, %empty[6] : !tape
  llvm.store %detached, %tape : !tape, !ptr
  llvm.return %tape : !ptr
}

// Starts a chunk with room for more than `bytes`, and returns its storage. The
// caller sets the cursor. Like malloc, it touches nothing that its caller can
// see but the header, so values stay in registers across an allocation.
llvm.func linkonce_odr hidden @__ad_tape_grow(%tape: !ptr {llvm.nocapture}, %bytes: i64) -> !ptr
    attributes {no_inline, optimize_none, no_unwind, memory_effects = #llvm.memory_effects<
      other = none, argMem = readwrite, inaccessibleMem = readwrite, errnoMem = readwrite,
      targetMem0 = none, targetMem1 = none>} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %overhead = arith.constant 32 : i64
  %minSpare = arith.constant 1024 : i64
  %maxSpare = arith.constant 0x4000000 : i64
  %wordMask = arith.constant -8 : i64
  %endAt = llvm.getelementptr %tape[0, 2] : (!ptr) -> !ptr, !tape
  %chunksAt = llvm.getelementptr %tape[0, 3] : (!ptr) -> !ptr, !tape
  %earlierAt = llvm.getelementptr %tape[0, 5] : (!ptr) -> !ptr, !tape
  %detachedAt = llvm.getelementptr %tape[0, 6] : (!ptr) -> !ptr, !tape
  %previous = llvm.load %chunksAt : !ptr -> !ptr
  %detached = llvm.load %detachedAt : !ptr -> i64
  %one = arith.constant 1 : i64
  %ofThread = arith.cmpi ugt, %detached, %one : i64
  cf.cond_br %ofThread, ^delegate, ^measure
^delegate:
  %supplier = llvm.inttoptr %detached : i64 to !ptr
  %supplied = llvm.call %supplier(%tape, %bytes) : !ptr, (!ptr, i64) -> !ptr
  llvm.return %supplied : !ptr
^measure:
  %used = llvm.call @__ad_tape_used(%tape) : (!ptr) -> i64
  %needed = llvm.intr.uadd.sat(%bytes, %overhead) : (i64, i64) -> i64

  %first = llvm.icmp "eq" %previous, %null : !ptr
  %joined = arith.cmpi eq, %detached, %zero : i64
  %borrows = arith.andi %first, %joined : i1
  cf.cond_br %borrows, ^borrow, ^allocate
^borrow:
  %cached = llvm.call @__ad_swap_cache(%null) : (!ptr) -> !ptr
  %cachedSize = llvm.call @__ad_chunk_size(%cached) : (!ptr) -> i64
  %fits = arith.cmpi uge, %cachedSize, %needed : i64
  cf.cond_br %fits, ^link(%cached, %cachedSize : !ptr, i64), ^discard
^discard:
  llvm.call @free(%cached) : (!ptr) -> ()
  cf.br ^allocate
^allocate:
  // The tape doubles while it is small, then grows by 64 MiB at a time.
  %atLeast = arith.maxui %used, %minSpare : i64
  %spare = arith.minui %atLeast, %maxSpare : i64
  %total = llvm.intr.uadd.sat(%needed, %spare) : (i64, i64) -> i64
  %freshSize = arith.andi %total, %wordMask : i64
  %fresh = llvm.call @__ad_allocate(%freshSize) : (i64) -> !ptr
  cf.br ^link(%fresh, %freshSize : !ptr, i64)
^link(%chunk: !ptr, %size: i64):
  %sizeAt = llvm.getelementptr %chunk[0, 1] : (!ptr) -> !ptr, !chunk
  %end = llvm.getelementptr %chunk[%size] : (!ptr, i64) -> !ptr, i8
  llvm.store %previous, %chunk : !ptr, !ptr
  llvm.store %size, %sizeAt : i64, !ptr
  llvm.store %end, %endAt : !ptr, !ptr
  llvm.store %chunk, %chunksAt : !ptr, !ptr
  llvm.store %used, %earlierAt : i64, !ptr
  %storage = llvm.getelementptr %chunk[1] : (!ptr) -> !ptr, !chunk
  llvm.return %storage : !ptr
}

// Frees a list of chunks, except one whose size is in [low, high], if any.
llvm.func linkonce_odr hidden @__ad_free_chunks(%chunks: !ptr, %low: i64, %high: i64) -> !ptr
    attributes {no_inline, optimize_none, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  cf.br ^next(%chunks, %null : !ptr, !ptr)
^next(%chunk: !ptr, %kept: !ptr):
  %more = llvm.icmp "ne" %chunk, %null : !ptr
  cf.cond_br %more, ^judge, ^done
^judge:
  %previous = llvm.load %chunk : !ptr -> !ptr
  %size = llvm.call @__ad_chunk_size(%chunk) : (!ptr) -> i64
  %enough = arith.cmpi uge, %size, %low : i64
  %allowed = arith.cmpi ule, %size, %high : i64
  %vacant = llvm.icmp "eq" %kept, %null : !ptr
  %suits = arith.andi %enough, %allowed : i1
  %keep = arith.andi %suits, %vacant : i1
  cf.cond_br %keep, ^next(%previous, %chunk : !ptr, !ptr), ^drop
^drop:
  llvm.call @free(%chunk) : (!ptr) -> ()
  cf.br ^next(%previous, %kept : !ptr, !ptr)
^done:
  llvm.return %kept : !ptr
}

// Asks Linux for huge pages within a chunk that is about to be filled again. A
// long tape is read once, so each small page would miss the TLB.
llvm.func linkonce_odr hidden @__ad_use_huge_pages(%chunk: !ptr, %bytes: i64)
    attributes {no_inline, optimize_none, no_unwind} {
  %advice = arith.constant 14 : i32
  %page = arith.constant 0x200000 : i64
  %mask = arith.constant -0x200000 : i64
  %address = llvm.ptrtoint %chunk : !ptr to i64
  %ahead = arith.addi %address, %page : i64
  %start = arith.andi %ahead, %mask : i64
  %limit = arith.addi %address, %bytes : i64
  %end = arith.andi %limit, %mask : i64
  %hasPages = arith.cmpi ult, %start, %end : i64
  scf.if %hasPages {
    %errnoAt = llvm.call @__errno_location() : () -> !ptr
    %errno = llvm.load %errnoAt : !ptr -> i32
    %first = llvm.inttoptr %start : i64 to !ptr
    %length = arith.subi %end, %start : i64
    %status = llvm.call @madvise(%first, %length, %advice) : (!ptr, i64, i32) -> i32
    llvm.store %errno, %errnoAt : i32, !ptr
  }
  llvm.return
}

// Leaves the thread one chunk that would have held all `used` bytes, up to
// 1 GiB, and frees the rest.
llvm.func linkonce_odr hidden @__ad_recycle(%chunks: !ptr, %used: i64)
    attributes {no_inline, optimize_none, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %cap = arith.constant 0x40000000 : i64
  %overhead = arith.constant 32 : i64
  %c3 = arith.constant 3 : i64
  %pageMask = arith.constant 4095 : i64
  %c1 = arith.constant 1 : i64
  %needed = arith.addi %used, %overhead : i64
  %low = arith.minui %needed, %cap : i64
  %kept = llvm.call @__ad_free_chunks(%chunks, %low, %cap) : (!ptr, i64, i64) -> !ptr
  %found = llvm.icmp "ne" %kept, %null : !ptr
  cf.cond_br %found, ^cache(%kept : !ptr), ^allocate
^allocate:
  // An eighth to spare, for a next call that takes a few more steps.
  %spare = arith.shrui %low, %c3 : i64
  %roomy = arith.addi %low, %spare : i64
  %last = arith.ori %roomy, %pageMask : i64
  %pages = arith.addi %last, %c1 : i64
  %freshSize = arith.minui %pages, %cap : i64
  %fresh = llvm.call @malloc(%freshSize) : (i64) -> !ptr
  %failed = llvm.icmp "eq" %fresh, %null : !ptr
  cf.cond_br %failed, ^done, ^label
^label:
  %sizeAt = llvm.getelementptr %fresh[0, 1] : (!ptr) -> !ptr, !chunk
  llvm.store %freshSize, %sizeAt : i64, !ptr
  llvm.call @__ad_use_huge_pages(%fresh, %low) : (!ptr, i64) -> ()
  cf.br ^cache(%fresh : !ptr)
^cache(%chunk: !ptr):
  %other = llvm.call @__ad_swap_cache(%chunk) : (!ptr) -> !ptr
  %alone = llvm.icmp "eq" %other, %null : !ptr
  cf.cond_br %alone, ^done, ^choose
^choose:
  // A request that ran meanwhile has filled the slot. The larger chunk stays.
  %size = llvm.call @__ad_chunk_size(%chunk) : (!ptr) -> i64
  %otherSize = llvm.call @__ad_chunk_size(%other) : (!ptr) -> i64
  %better = arith.cmpi ugt, %otherSize, %size : i64
  %loser = scf.if %better -> !ptr {
    %ours = llvm.call @__ad_swap_cache(%other) : (!ptr) -> !ptr
    scf.yield %ours : !ptr
  } else {
    scf.yield %other : !ptr
  }
  llvm.call @free(%loser) : (!ptr) -> ()
  cf.br ^done
^done:
  llvm.return
}

// Runs the deferred entries that are newer than `oldest`, and forgets them.
llvm.func linkonce_odr hidden @__ad_run_deferred(%tape: !ptr, %oldest: !ptr) attributes {no_unwind} {
  %deferredAt = llvm.getelementptr %tape[0, 4] : (!ptr) -> !ptr, !tape
  cf.br ^next(%deferredAt : !ptr)
^next(%link: !ptr):
  %entry = llvm.load %link : !ptr -> !ptr
  %more = llvm.icmp "ne" %entry, %oldest : !ptr
  cf.cond_br %more, ^run, ^done
^run:
  %actionAt = llvm.getelementptr %entry[0, 1] : (!ptr) -> !ptr, !deferred
  %action = llvm.load %actionAt : !ptr -> !ptr
  llvm.call %action(%entry) : !ptr, (!ptr) -> ()
  cf.br ^next(%entry : !ptr)
^done:
  llvm.store %oldest, %deferredAt : !ptr, !ptr
  llvm.return
}

// Goes back to a mark. The chunks that were begun since then become one empty
// chunk, so that the same again will fit.
llvm.func linkonce_odr hidden @__ad_tape_rewind(%tape: !ptr {llvm.nocapture}, %cursor: !ptr, %end: !ptr,
    %deferred: !ptr) attributes {no_inline, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %cursorAt = llvm.getelementptr %tape[0, 1] : (!ptr) -> !ptr, !tape
  %endAt = llvm.getelementptr %tape[0, 2] : (!ptr) -> !ptr, !tape
  %chunksAt = llvm.getelementptr %tape[0, 3] : (!ptr) -> !ptr, !tape
  %earlierAt = llvm.getelementptr %tape[0, 5] : (!ptr) -> !ptr, !tape
  llvm.call @__ad_run_deferred(%tape, %deferred) : (!ptr, !ptr) -> ()
  %currentEnd = llvm.load %endAt : !ptr -> !ptr
  %same = llvm.icmp "eq" %currentEnd, %end : !ptr
  cf.cond_br %same, ^done(%cursor : !ptr), ^survey
^survey:
  %used = llvm.call @__ad_tape_used(%tape) : (!ptr) -> i64
  llvm.store %used, %earlierAt : i64, !ptr
  %newest = llvm.load %chunksAt : !ptr -> !ptr
  %second = llvm.load %newest : !ptr -> !ptr
  cf.br ^next(%second, %zero : !ptr, i64)
^next(%chunk: !ptr, %freed: i64):
  %size = llvm.call @__ad_chunk_size(%chunk) : (!ptr) -> i64
  %chunkEnd = llvm.getelementptr %chunk[%size] : (!ptr, i64) -> !ptr, i8
  %storage = llvm.getelementptr %chunk[1] : (!ptr) -> !ptr, !chunk
  %isMarked = llvm.icmp "eq" %chunkEnd, %end : !ptr
  %wasEmpty = llvm.icmp "eq" %storage, %cursor : !ptr
  %isLast = llvm.icmp "eq" %chunk, %null : !ptr
  %stops = arith.ori %isMarked, %isLast : i1
  cf.cond_br %stops, ^judge, ^drop
^drop:
  %previous = llvm.load %chunk : !ptr -> !ptr
  llvm.call @free(%chunk) : (!ptr) -> ()
  %total = arith.addi %freed, %size : i64
  cf.cond_br %isMarked, ^merge(%previous, %total : !ptr, i64), ^next(%previous, %total : !ptr, i64)
^judge:
  cf.cond_br %wasEmpty, ^drop, ^count
^count:
  %alone = arith.cmpi eq, %freed, %zero : i64
  %start = llvm.getelementptr %newest[1] : (!ptr) -> !ptr, !chunk
  cf.cond_br %alone, ^done(%start : !ptr), ^merge(%chunk, %freed : !ptr, i64)
^merge(%kept: !ptr, %others: i64):
  %last = llvm.call @__ad_chunk_size(%newest) : (!ptr) -> i64
  llvm.call @free(%newest) : (!ptr) -> ()
  llvm.store %kept, %chunksAt : !ptr, !ptr
  llvm.store %kept, %cursorAt : !ptr, !ptr
  %all = arith.addi %others, %last : i64
  %fresh = llvm.call @__ad_tape_grow(%tape, %all) : (!ptr, i64) -> !ptr
  cf.br ^done(%fresh : !ptr)
^done(%at: !ptr):
  llvm.store %at, %cursorAt : !ptr, !ptr
  llvm.return
}

llvm.func linkonce_odr hidden @__ad_tape_release(%tape: !ptr {llvm.nocapture})
    attributes {no_inline, optimize_none, no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %chunksAt = llvm.getelementptr %tape[0, 3] : (!ptr) -> !ptr, !tape
  %detachedAt = llvm.getelementptr %tape[0, 6] : (!ptr) -> !ptr, !tape
  %exists = llvm.icmp "ne" %tape, %null : !ptr
  cf.cond_br %exists, ^storage, ^done
^storage:
  llvm.call @__ad_run_deferred(%tape, %null) : (!ptr, !ptr) -> ()
  %chunks = llvm.load %chunksAt : !ptr -> !ptr
  %detached = llvm.load %detachedAt : !ptr -> i64
  %joined = arith.cmpi eq, %detached, %zero : i64
  scf.if %joined {
    %allocated = llvm.icmp "ne" %chunks, %null : !ptr
    scf.if %allocated {
      %used = llvm.call @__ad_tape_used(%tape) : (!ptr) -> i64
      llvm.call @__ad_recycle(%chunks, %used) : (!ptr, i64) -> ()
    }
  } else {
    llvm.call @__ad_free_chunks(%chunks, %zero, %zero) : (!ptr, i64, i64) -> !ptr
    llvm.call @free(%tape) : (!ptr) -> ()
  }
  cf.br ^done
^done:
  llvm.return
}

// The action of an entry that only names a shadow and its size.
llvm.func linkonce_odr hidden @__ad_keep_shadow(%entry: !ptr) attributes {no_unwind} {
  llvm.return
}

// An empty table for __ad_width_entry, with room for each deferred entry.
llvm.func linkonce_odr hidden @__ad_make_set(%deferredAt: !ptr) -> !llvm.struct<(ptr, i64)>
    attributes {no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i8
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  cf.br ^next(%deferredAt, %c2, %c2 : !ptr, i64, i64)
^next(%link: !ptr, %needed: i64, %capacity: i64):
  %entry = llvm.load %link : !ptr -> !ptr
  %more = llvm.icmp "ne" %entry, %null : !ptr
  %raised = arith.addi %needed, %c2 : i64
  %full = arith.cmpi ugt, %raised, %capacity : i64
  %doubled = arith.shli %capacity, %c1 : i64
  %room = arith.select %full, %doubled, %capacity : i64
  cf.cond_br %more, ^next(%entry, %raised, %room : !ptr, i64, i64), ^done
^done:
  %bytes = arith.shli %capacity, %c3 : i64
  %entries = llvm.call @__ad_allocate(%bytes) : (i64) -> !ptr
  "llvm.intr.memset"(%entries, %zero, %bytes) <{isVolatile = false}> : (!ptr, i8, i64) -> ()
  %none = llvm.mlir.poison : !llvm.struct<(ptr, i64)>
  %half = llvm.insertvalue %entries, %none[0] : !llvm.struct<(ptr, i64)>
  %set = llvm.insertvalue %capacity, %half[1] : !llvm.struct<(ptr, i64)>
  llvm.return %set : !llvm.struct<(ptr, i64)>
}

// Zeroes those shadows, so that the tangents of one replay are not the seeds of the next.
// One with a negative size is the caller's, unless a newer entry frees it.
llvm.func linkonce_odr hidden @__ad_tape_clear(%tape: !ptr) attributes {no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i8
  %none = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %keep = llvm.mlir.addressof @__ad_keep_shadow : !ptr
  %seeds = llvm.mlir.addressof @__ad_keep_seed : !ptr
  %deferredAt = llvm.getelementptr %tape[0, 4] : (!ptr) -> !ptr, !tape
  %set = llvm.call @__ad_make_set(%deferredAt) : (!ptr) -> !llvm.struct<(ptr, i64)>
  %freed = llvm.extractvalue %set[0] : !llvm.struct<(ptr, i64)>
  %capacity = llvm.extractvalue %set[1] : !llvm.struct<(ptr, i64)>
  cf.br ^next(%deferredAt : !ptr)
^next(%link: !ptr):
  %entry = llvm.load %link : !ptr -> !ptr
  %more = llvm.icmp "ne" %entry, %null : !ptr
  cf.cond_br %more, ^judge, ^done
^judge:
  %actionAt = llvm.getelementptr %entry[0, 1] : (!ptr) -> !ptr, !deferred
  %action = llvm.load %actionAt : !ptr -> !ptr
  %shadowAt = llvm.getelementptr %entry[2] : (!ptr) -> !ptr, i64
  %shadow = llvm.load %shadowAt : !ptr -> !ptr
  %address = llvm.ptrtoint %shadow : !ptr to i64
  %place = llvm.call @__ad_width_entry(%freed, %capacity, %address) : (!ptr, i64, i64) -> !ptr
  %isShadow = llvm.icmp "eq" %action, %keep : !ptr
  cf.cond_br %isShadow, ^measure, ^other
^other:
  %frees = llvm.icmp "ne" %action, %seeds : !ptr
  cf.cond_br %frees, ^note, ^next(%entry : !ptr)
^note:
  %key = arith.shli %address, %c8 : i64
  llvm.store %key, %place : i64, !ptr
  cf.br ^next(%entry : !ptr)
^measure:
  %bytesAt = llvm.getelementptr %entry[3] : (!ptr) -> !ptr, i64
  %size = llvm.load %bytesAt : !ptr -> i64
  %isHidden = arith.cmpi sge, %size, %none : i64
  cf.cond_br %isHidden, ^clear(%size : i64), ^search
^search:
  %noted = llvm.load %place : !ptr -> i64
  %isFreed = arith.cmpi ne, %noted, %none : i64
  %positive = arith.subi %none, %size : i64
  cf.cond_br %isFreed, ^clear(%positive : i64), ^next(%entry : !ptr)
^clear(%bytes: i64):
  "llvm.intr.memset"(%shadow, %zero, %bytes) <{isVolatile = false}> : (!ptr, i8, i64) -> ()
  cf.br ^next(%entry : !ptr)
^done:
  llvm.call @free(%freed) : (!ptr) -> ()
  llvm.return
}

// The action of an entry that holds a seed and its place. Its body differs from
// that of __ad_keep_shadow, so that no linker merges the two.
llvm.func linkonce_odr hidden @__ad_keep_seed(%entry: !ptr) attributes {no_unwind} {
  %zero = arith.constant 0 : i64
  %seedAt = llvm.getelementptr %entry[3] : (!ptr) -> !ptr, i64
  llvm.store %zero, %seedAt : i64, !ptr
  llvm.return
}

// Makes such an entry for each word of a shadow that is neither zero nor an address.
llvm.func linkonce_odr hidden @__ad_note_seeds(%tape: !ptr {llvm.nocapture}, %shadow: !ptr, %bytes: i64)
    attributes {no_unwind} {
  %zero = arith.constant 0 : i64
  %c7 = arith.constant 7 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %limit = arith.constant 0x1000000000000 : i64
  %keep = llvm.mlir.addressof @__ad_keep_seed : !ptr
  %cursorAt = llvm.getelementptr %tape[0, 1] : (!ptr) -> !ptr, !tape
  %endAt = llvm.getelementptr %tape[0, 2] : (!ptr) -> !ptr, !tape
  %deferredAt = llvm.getelementptr %tape[0, 4] : (!ptr) -> !ptr, !tape
  %last = arith.subi %bytes, %c7 : i64
  scf.for %offset = %zero to %last step %c8 : i64 {
    %place = llvm.getelementptr %shadow[%offset] : (!ptr, i64) -> !ptr, i8
    %word = llvm.load %place {alignment = 1 : i64} : !ptr -> i64
    %isSeed = arith.cmpi uge, %word, %limit : i64
    scf.if %isSeed {
      %cursor = llvm.load %cursorAt : !ptr -> !ptr
      %end = llvm.load %endAt : !ptr -> !ptr
      %wanted = llvm.getelementptr %cursor[4] : (!ptr) -> !ptr, i64
      %fits = llvm.icmp "ult" %wanted, %end : !ptr
      %entry = scf.if %fits -> !ptr {
        scf.yield %cursor : !ptr
      } else {
        %fresh = llvm.call @__ad_tape_grow(%tape, %c32) : (!ptr, i64) -> !ptr
        scf.yield %fresh : !ptr
      }
      %older = llvm.load %deferredAt : !ptr -> !ptr
      %actionAt = llvm.getelementptr %entry[1] : (!ptr) -> !ptr, i64
      %placeAt = llvm.getelementptr %entry[2] : (!ptr) -> !ptr, i64
      %seedAt = llvm.getelementptr %entry[3] : (!ptr) -> !ptr, i64
      %after = llvm.getelementptr %entry[4] : (!ptr) -> !ptr, i64
      llvm.store %older, %entry : !ptr, !ptr
      llvm.store %keep, %actionAt : !ptr, !ptr
      llvm.store %place, %placeAt : !ptr, !ptr
      llvm.store %word, %seedAt : i64, !ptr
      llvm.store %entry, %deferredAt : !ptr, !ptr
      llvm.store %after, %cursorAt : !ptr, !ptr
    }
  }
  llvm.return
}

// A place is zero if an address has come, and gone again.
llvm.func linkonce_odr hidden @__ad_restore_seeds(%tape: !ptr {llvm.nocapture}) attributes {no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %keep = llvm.mlir.addressof @__ad_keep_seed : !ptr
  %deferredAt = llvm.getelementptr %tape[0, 4] : (!ptr) -> !ptr, !tape
  cf.br ^next(%deferredAt : !ptr)
^next(%link: !ptr):
  %entry = llvm.load %link : !ptr -> !ptr
  %more = llvm.icmp "ne" %entry, %null : !ptr
  cf.cond_br %more, ^judge, ^done
^judge:
  %actionAt = llvm.getelementptr %entry[1] : (!ptr) -> !ptr, i64
  %action = llvm.load %actionAt : !ptr -> !ptr
  %isSeed = llvm.icmp "eq" %action, %keep : !ptr
  cf.cond_br %isSeed, ^restore, ^next(%entry : !ptr)
^restore:
  %placeAt = llvm.getelementptr %entry[2] : (!ptr) -> !ptr, i64
  %seedAt = llvm.getelementptr %entry[3] : (!ptr) -> !ptr, i64
  %place = llvm.load %placeAt : !ptr -> !ptr
  %seed = llvm.load %seedAt : !ptr -> i64
  %word = llvm.load %place {alignment = 1 : i64} : !ptr -> i64
  %isEmpty = arith.cmpi eq, %word, %zero : i64
  %now = arith.select %isEmpty, %seed, %word : i64
  llvm.store %now, %place {alignment = 1 : i64} : i64, !ptr
  cf.br ^next(%entry : !ptr)
^done:
  llvm.return
}
