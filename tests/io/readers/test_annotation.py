import gzip

import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.readers.annotation import read_annotation


def test_bed_coordinates_may_be_formatted_as_floats(tmp_path):
    (tmp_path / "genes.bed").write_text("1\t1e+05\t1.2e+07\tA\t+\n1\t200.0\t300.0\tB\t-\n")
    spans = read_annotation(tmp_path / "genes.bed")[["start", "end"]]
    assert spans.to_numpy().tolist() == [[100_000, 12_000_000], [200, 300]]


@pytest.mark.parametrize("first_line", ["1\t#REF!\t900\tA\t+", "1\t500\t2,000\tA\t+"])
def test_malformed_first_gene_is_not_skipped_as_a_header(tmp_path, first_line):
    (tmp_path / "genes.bed").write_text(f"{first_line}\n1\t200\t300\tB\t-\n")
    with pytest.raises(InputError, match="is not chrom, start, end"):
        read_annotation(tmp_path / "genes.bed")


@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("genes.bed.gz", "{chrom}\t{start}\t{end}\t{name}\t{strand}"),
        (
            "genes.gtf.gz",
            "{chrom}\tx\tgene\t{first_base}\t{end}\t.\t{strand}\t.\t"
            'gene_id "ENSG{index}.2"; gene_name "{name}";',
        ),
        (
            "ucsc.gtf.gz",
            '{chrom}\tx\ttranscript\t{first_base}\t{end}\t.\t{strand}\t.\tgene_id "{name}";',
        ),
        (
            "genes.gff3.gz",
            "{chrom}\tx\tgene\t{first_base}\t{end}\t.\t{strand}\t.\t"
            "ID=gene:ENSG{index};Name={name}",
        ),
    ],
)
def test_all_annotation_formats_give_the_same_dataset(
    tiny, adata_pair, load_inputs, assert_matches_reference, tmp_path, file_name, template
):
    genes = tiny.rna.features.reset_index(names="name").to_dict("records")
    lines = [
        template.format(**gene, first_base=gene["start"] + 1, index=index)
        for index, gene in enumerate(genes)
    ]
    path = tmp_path / file_name
    path.write_bytes(gzip.compress("\n".join(["# a header", *lines]).encode()))
    assert_matches_reference(load_inputs(genes=path))
    if "ENSG" in template:
        adata_pair[0].var_names = [f"ENSG{index}.7" for index in range(len(genes))]
        assert_matches_reference(load_inputs(*adata_pair, genes=path))


def format_gff_line(feature_type, start, end, attributes):
    return f"1\tx\t{feature_type}\t{start}\t{end}\t.\t+\t.\t{attributes}\n"


BED = "1\t100\t900\tA\t0\t+\n"
GTF = format_gff_line("gene", 101, 900, 'gene_id "ENSG1.2"; level 2; gene_name "A";')
GFF3 = format_gff_line("gene", 101, 900, "ID=gene:ENSG1;Name=A")
ANNOTATION_VARIANTS = {
    "bed12.bed": BED.replace("\n", "\t100\t900\t0\t20\t" + "10," * 20 + "\t" + "40," * 20 + "\n"),
    "track.bed": 'browser position chr1:100-200\ntrack name="genes 2024"\n' + BED,
    "title.bed": "Genes 2024\nchrom;start;end;name;score;strand\n" + BED.replace("\t", ";"),
    "quoted.bed": '\ufeff"1",100,900,"A","","+"\r\n',
    "comments.bed": BED + "#1\t200\t300\tB\t+\n",
    "bom_and_crlf.gtf": "\ufeff" + GTF.replace("\n", "\r\n"),
    "unquoted.gtf": GTF.replace('"', ""),
    "quoted_semicolon.gtf": GTF.replace("level 2", 'note "x; y"'),
    "no_attributes.gtf": GTF + format_gff_line("exon", 101, 200, "."),
    "transcripts.gtf": format_gff_line("transcript", 101, 500, 'gene_id "A";')
    + format_gff_line("transcript", 301, 900, 'gene_id "A";'),
    "exons.gtf": format_gff_line("exon", 101, 200, 'gene_id "A";')
    + format_gff_line("exon", 801, 900, 'gene_id "A";'),
    "gene_symbol.gtf": GTF.replace("gene_name", "gene_symbol"),
    "trailing_tabs.gtf": GTF.replace("\n", "\t\t\n"),
    "later_trailing_tab.gtf": GTF + GTF.replace("\n", "\t\n"),
    "long_fasta.gff3": f"{GFF3}##FASTA\n>1\n" + "ACGT\n" * 400_000,
    "track.gtf": "track name=genes\n" + GTF,
    "gtf_attributes.gff": GTF,
    "spaces.gff3": GFF3.replace(";", "; "),
    "fasta.gff3": f"##gff-version 3\n{GFF3}###\n##FASTA\n>1\nACGT\n",
}


@pytest.mark.parametrize("file_name", ANNOTATION_VARIANTS)
def test_format_variants_give_the_same_gene(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(ANNOTATION_VARIANTS[file_name].encode())
    genes = read_annotation(tmp_path / file_name)
    assert set(genes.index) - {"ENSG1"} == {"A"}
    assert genes.drop_duplicates().to_numpy().tolist() == [["chr1", 100, 900, "+", True]]


@pytest.mark.parametrize("start", ["1.000", "100.5", "-100", "9001", "#N/A"])
def test_invalid_bed_coordinate_is_rejected(tmp_path, start):
    (tmp_path / "genes.bed").write_text(f"{BED}1\t{start}\t9000\tB\t-\n")
    with pytest.raises(InputError, match=f"the line '1 {start} 9000 B -' is not chrom"):
        read_annotation(tmp_path / "genes.bed")


@pytest.mark.parametrize("score", ["", "1\t"])
def test_bed_strands_may_be_numbers(tmp_path, score):
    (tmp_path / "genes.bed").write_text(f"1\t100\t900\tA\t{score}1\n1\t200\t300\tB\t{score}-1\n")
    assert read_annotation(tmp_path / "genes.bed")["strand"].tolist() == ["+", "-"]


def test_gff3_region_lines_name_chromosomes_but_not_scaffolds(tmp_path):
    (tmp_path / "genes.gff3").write_text(
        "".join(
            f"{accession}\tx\tregion\t1\t999\t.\t+\t.\tchromosome=7;genome={molecule_type}\n"
            f"{accession}\tx\tgene\t1\t99\t.\t+\t.\tName={name}\n"
            for accession, molecule_type, name in [
                ("NC_7", "chromosome", "A"),
                ("NW_1", "genomic", "B"),
            ]
        )
    )
    loci = read_annotation(tmp_path / "genes.gff3")["chrom"]
    assert list(loci.items()) == [("A", "chrNC_7"), ("B", "chrNW_1"), ("A", "chr7")]
