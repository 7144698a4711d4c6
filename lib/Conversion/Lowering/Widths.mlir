// The table of widths: which float the reverse sweep last saw at each 4 bytes of
// a shadow whose type only the run can tell. Appended to Runtime.mlir.

llvm.func @calloc(i64, i64) -> !ptr
llvm.func @sbrk(i64) -> !ptr

// Open addressing. An entry is an address times 256, plus a width; 0 is free.
//   0 entries   1 capacity, a power of two   2 entries in use
// The alignment is stated, as a JIT's emulated thread storage gives less than LLVM assumes.
!widths = !llvm.struct<(ptr, i64, i64)>
llvm.mlir.global linkonce_odr hidden thread_local @__ad_widths()
    {alignment = 16 : i64, ad.inactive} : !widths {
  %empty = llvm.mlir.zero : !widths
  llvm.return %empty : !widths
}

llvm.mlir.global private unnamed_addr constant @__ad_low_address(
    "error: bytes that hold a float or a pointer cannot be told apart in a program with a low heap; link it with -pie\00")

// The entry of the address, or the free one where it belongs.
llvm.func linkonce_odr hidden @__ad_width_entry(%entries: !ptr, %capacity: i64, %address: i64) -> !ptr
    attributes {no_unwind} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c24 = arith.constant 24 : i64
  %golden = arith.constant 0x9e3779b97f4a7c15 : i64
  %mask = arith.subi %capacity, %one : i64
  %product = arith.muli %address, %golden : i64
  %hash = arith.shrui %product, %c24 : i64
  cf.br ^probe(%hash : i64)
^probe(%position: i64):
  %index = arith.andi %position, %mask : i64
  %at = llvm.getelementptr %entries[%index] : (!ptr, i64) -> !ptr, i64
  %entry = llvm.load %at : !ptr -> i64
  %key = arith.shrui %entry, %c8 : i64
  %free = arith.cmpi eq, %entry, %zero : i64
  %same = arith.cmpi eq, %key, %address : i64
  %found = arith.ori %free, %same : i1
  %next = arith.addi %index, %one : i64
  cf.cond_br %found, ^done, ^probe(%next : i64)
^done:
  llvm.return %at : !ptr
}

// The table, with room for one more entry.
llvm.func linkonce_odr hidden @__ad_width_table() -> !ptr attributes {no_unwind} {
  %null = llvm.mlir.zero : !ptr
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %least = arith.constant 64 : i64
  %global = llvm.mlir.addressof @__ad_widths : !ptr
  %table = "llvm.intr.threadlocal.address"(%global) : (!ptr) -> !ptr
  %capacityAt = llvm.getelementptr %table[0, 1] : (!ptr) -> !ptr, !widths
  %usedAt = llvm.getelementptr %table[0, 2] : (!ptr) -> !ptr, !widths
  %capacity = llvm.load %capacityAt : !ptr -> i64
  %used = llvm.load %usedAt : !ptr -> i64
  %half = arith.shrui %capacity, %one : i64
  %full = arith.cmpi uge, %used, %half : i64
  scf.if %full {
    %old = llvm.load %table : !ptr -> !ptr
    %doubled = arith.shli %capacity, %one : i64
    %larger = arith.maxui %doubled, %least : i64
    %entries = llvm.call @calloc(%larger, %c8) : (i64, i64) -> !ptr
    %failed = llvm.icmp "eq" %entries, %null : !ptr
    scf.if %failed {
      %message = llvm.mlir.addressof @__ad_no_memory : !ptr
      llvm.call @__ad_fail(%message) : (!ptr) -> ()
    }
    scf.for %i = %zero to %capacity step %one : i64 {
      %from = llvm.getelementptr %old[%i] : (!ptr, i64) -> !ptr, i64
      %entry = llvm.load %from : !ptr -> i64
      %address = arith.shrui %entry, %c8 : i64
      %to = llvm.call @__ad_width_entry(%entries, %larger, %address) : (!ptr, i64, i64) -> !ptr
      llvm.store %entry, %to : i64, !ptr
    }
    llvm.call @free(%old) : (!ptr) -> ()
    llvm.store %entries, %table : !ptr, !ptr
    llvm.store %larger, %capacityAt : i64, !ptr
  }
  llvm.return %table : !ptr
}

llvm.func linkonce_odr hidden @__ad_width_find(%address: i64) -> !ptr attributes {no_unwind} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %table = llvm.call @__ad_width_table() : () -> !ptr
  %capacityAt = llvm.getelementptr %table[0, 1] : (!ptr) -> !ptr, !widths
  %entries = llvm.load %table : !ptr -> !ptr
  %capacity = llvm.load %capacityAt : !ptr -> i64
  %at = llvm.call @__ad_width_entry(%entries, %capacity, %address) : (!ptr, i64, i64) -> !ptr
  %entry = llvm.load %at : !ptr -> i64
  %free = arith.cmpi eq, %entry, %zero : i64
  scf.if %free {
    %usedAt = llvm.getelementptr %table[0, 2] : (!ptr) -> !ptr, !widths
    %used = llvm.load %usedAt : !ptr -> i64
    %more = arith.addi %used, %one : i64
    llvm.store %more, %usedAt : i64, !ptr
    %unknown = arith.shli %address, %c8 : i64
    llvm.store %unknown, %at : i64, !ptr
  }
  llvm.return %at : !ptr
}

llvm.func linkonce_odr hidden @__ad_width_note(%address: i64, %bytes: i64, %width: i64)
    attributes {no_inline, no_unwind, ad.inactive} {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %end = arith.addi %address, %bytes : i64
  scf.for %each = %address to %end step %c4 : i64 {
    %at = llvm.call @__ad_width_find(%each) : (i64) -> !ptr
    %key = arith.shli %each, %c8 : i64
    %entry = arith.ori %key, %width : i64
    llvm.store %entry, %at : i64, !ptr
  }
  llvm.return
}

// The width of a word. An f32 in one half has ended the f64 that was there.
llvm.func linkonce_odr hidden @__ad_width_of(%address: i64) -> i64
    attributes {no_inline, no_unwind, ad.inactive} {
  %c4 = arith.constant 4 : i64
  %c32 = arith.constant 32 : i64
  %byte = arith.constant 255 : i64
  %lowAt = llvm.call @__ad_width_find(%address) : (i64) -> !ptr
  %lowEntry = llvm.load %lowAt : !ptr -> i64
  %above = arith.addi %address, %c4 : i64
  %highAt = llvm.call @__ad_width_find(%above) : (i64) -> !ptr
  %highEntry = llvm.load %highAt : !ptr -> i64
  %low = arith.andi %lowEntry, %byte : i64
  %high = arith.andi %highEntry, %byte : i64
  %narrow = arith.cmpi eq, %high, %c32 : i64
  %width = arith.select %narrow, %c32, %low : i64
  llvm.return %width : i64
}

llvm.func linkonce_odr hidden @__ad_width_forget() attributes {no_unwind, ad.inactive} {
  %global = llvm.mlir.addressof @__ad_widths : !ptr
  %table = "llvm.intr.threadlocal.address"(%global) : (!ptr) -> !ptr
  %entries = llvm.load %table : !ptr -> !ptr
  llvm.call @free(%entries) : (!ptr) -> ()
  %empty = llvm.mlir.zero : !widths
  llvm.store %empty, %table : !widths, !ptr
  llvm.return
}

// Whether a word that may hold f32 is an address or a small integer instead. An
// f32 beside a zero looks like a low address, so a heap down there is an error.
llvm.func linkonce_odr hidden @__ad_is_address(%word: i64) -> i1 attributes {no_unwind, ad.inactive} {
  %zero = arith.constant 0 : i64
  %leastFloat = arith.constant 0x800000 : i64
  %leastPair = arith.constant 0x100000000 : i64
  %limit = arith.constant 0x1000000000000 : i64
  %normal = arith.cmpi uge, %word, %leastFloat : i64
  %single = arith.cmpi ult, %word, %leastPair : i64
  %isFloat = arith.andi %normal, %single : i1
  scf.if %isFloat {
    %break = llvm.call @sbrk(%zero) : (i64) -> !ptr
    %top = llvm.ptrtoint %break : !ptr to i64
    %lowHeap = arith.cmpi ult, %top, %leastPair : i64
    %below = arith.cmpi ult, %word, %top : i64
    %unclear = arith.andi %lowHeap, %below : i1
    scf.if %unclear {
      %message = llvm.mlir.addressof @__ad_low_address : !ptr
      llvm.call @__ad_fail(%message) : (!ptr) -> ()
    }
  }
  %set = arith.cmpi ne, %word, %zero : i64
  %small = arith.cmpi ult, %word, %limit : i64
  %like = arith.andi %set, %small : i1
  %false = arith.constant false
  %result = arith.select %isFloat, %false, %like : i1
  llvm.return %result : i1
}
